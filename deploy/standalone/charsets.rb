# Prints the tables for charsets.c, from Ruby's own converters: those of the encodings that are named, or of all.
EVERY_CHARACTER = [*0x80..0xd7ff, *0xe000..0xffff].pack("U*").freeze

def table_of(encoding)
  characters = EVERY_CHARACTER.encode(encoding, undef: :replace, replace: "").chars.reject(&:ascii_only?)
  pairs = characters.map do |character|
    [character.unpack1("H*").hex, character.encode("UTF-8", invalid: :replace, undef: :replace).ord]
  end
  pairs.uniq.select { |_, code| code < 0xfffd }.sort
rescue Encoding::ConverterNotFoundError
  []
end

encodings = ARGV.empty? ? Encoding.list : ARGV.map { |name| Encoding.find(name) }
legacy = encodings.select { |encoding| encoding.ascii_compatible? && !encoding.name.match?(/UTF|CESU/) }
tables = legacy.to_h { |encoding| [encoding.name, table_of(encoding)] }.reject { |_, table| table.empty? }

puts "static const struct charset charsets[] = {"
tables.inject(0) do |first, (name, table)|
  puts "{ #{name.dump}, #{first}, #{table.size} },"
  first + table.size
end
puts "};", "static const struct character characters[] = {"
tables.each_value { |table| table.each { |bytes, code| puts "{ #{bytes}U, #{code} }," } }
puts "};"
