# frozen_string_literal: true

module Rbloupe
  module Headers
    # A copy in which these replace any of the same names. A nil only removes.
    def self.merge(headers, changes)
      copy = headers.is_a?(Hash) ? headers.dup : headers.to_enum.to_h # Rack 2 asks only for `each`
      copy.delete_if { |name, _| changes.keys.any? { |changed| changed.casecmp?(name) } }
      changes.each { |name, value| copy[lower_case? ? name.downcase : name] = value if value }
      copy
    end

    # As much of the text as is safe in a header.
    def self.value(text)
      text.delete("^ -~")[0, 500].to_s
    end

    # Rack 3 demands it. Before that, other middleware looks for the usual spelling.
    def self.lower_case?
      !(defined?(::Rack::RELEASE) && ::Rack::RELEASE.to_i < 3)
    end
  end
  private_constant :Headers
end
