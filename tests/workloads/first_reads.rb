# Methods that seem to allocate only a String. Each runs once, and is the first to read a frozen constant.
require "objspace"
require_relative "probed"

READERS = Array.new(10_000) do |i|
  Object.const_set(:"TEXT#{i}", "text #{i}".freeze)
  Object.class_eval("def read#{i} = TEXT#{i}.swapcase", __FILE__, __LINE__) # def read1 = TEXT1.swapcase
end

def read_all(random)
  READERS.each do |reader|
    send(reader)
    TEXT0.swapcase while random.rand(2).zero?
  end
end

Probed.wait
GC.disable
random = Random.new(1)
ObjectSpace.trace_object_allocations { read_all(random) }
traced = ObjectSpace.each_object(Object).select { |object| ObjectSpace.allocation_sourcefile(object) }
Witness.note(classes: traced.map { |object| object.class.name }.uniq.sort)
