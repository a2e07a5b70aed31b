# Keeps more sampled objects alive than `retained` can follow: in one page, or in all.
require "fiddle"
require_relative "probed"

Kept = Class.new
Litter = Class.new
PAGE_BYTES = GC::INTERNAL_CONSTANTS.fetch(:HEAP_PAGE_SIZE)
TABLE_PAGES = 32_768

# A sample is the first object that a page gives out, and only those are kept.
def crowd_pages(kept)
  page = nil
  3_000_000.times do
    object = Kept.new
    previous = page
    page = Fiddle.dlwrap(object) / PAGE_BYTES
    kept << object if page != previous
    Litter.new
  end
end

def fill_table(kept)
  1000.times { kept << Kept.new } while GC.stat(:heap_allocated_pages) < 1.5 * TABLE_PAGES
  Witness.note(filled: kept.size)
end

# In a fork, whose pages need entries of their own.
def leak_afterwards(kept)
  sleep 1
  2_000_000.times { kept << Kept.new }
  Witness.note(kept: kept.size)
  GC.start
end

Probed.wait
kept = []
if ARGV.first == "page"
  crowd_pages(kept)
else
  fill_table(kept)
  kept.clear
  GC.start while GC.stat(:heap_allocated_pages) > 1000
  sleep 30 # a large table is reviewed less often
  Process.wait(fork { leak_afterwards(kept) })
end
GC.start
