# Slow requests with no gap between them: of a router that forwards as Grape's does, and of a test with our label.
require "forwardable"
require "rbloupe"

module Grape
  module Router
    class Route
      extend Forwardable

      def_delegators :@app, :call

      def initialize(path)
        @request_method = "GET"
        @pattern = Object.new.tap { |pattern| pattern.instance_variable_set(:@origin, path) }
        @app = ->(_env) { sleep 0.3 }
      end
    end
  end
end

requests = %w[/a /a /b].map { |path| [Grape::Router::Route.new(path), { "PATH_INFO" => path }] }
Witness.wait_for_recording
requests.each { |route, env| route.call(env) }
Rbloupe.with_labels(test: "own") { sleep 0.3 }
