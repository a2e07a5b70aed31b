require_relative "../support/page"
require_relative "../support/test_case"
require_relative "../support/viewer_examples"

class PageTest < TestCase
  include ViewerExamples

  MAIN = ["<main>", "/srv/shop.rb", 3].freeze
  RACK = ["Rack::Runtime#call", "/srv/vendor/bundle/ruby/3.4.0/gems/rack-3.1.8/lib/rack/runtime.rb", 24].freeze
  SORT = ["Array#sort", "<cfunc>", 0].freeze

  def teardown
    assert_empty Browser.errors
  ensure
    super
  end

  def test_a_recording_opens_with_the_counts_of_its_pprof
    profile = record("-o", "a.html", "--", *workload("deep", 3))
    page = Page.new(path("a.html"))
    page.press("/", "Object#dive")

    assert_match(/\A#{profile.count} samples .* · pid \d+\z/, page.text("#summary").delete(","))
    assert_equal([profile.count("Object#dive")], page.rows.map { |row| row[3].delete(",").to_i })
    assert_empty page.run("return performance.getEntriesByType('resource')")
  end

  def test_a_frame_is_as_wide_as_its_share_and_a_click_zooms
    page = open_shop

    assert_equal ["Cart#total", "application · /srv/cart.rb", "Total 50.0% (50 samples, 500.0 ms)",
                  "Self 10.0% (10 samples, 100.0 ms)"], page.hover(3, 0.49)
    assert_equal([SORT.first, "[gc marking]", nil], [0.29, 0.31, 0.41].map { |share| page.name_at(4, share) })
    assert_match(/\Agem rack · /, page.hover(2, 0.1)[1])

    page.click_frame(3, 0.1)

    assert_equal([SORT.first, "[gc marking]", nil], [0.59, 0.61, 0.81].map { |share| page.name_at(4, share) })
    assert_equal "Cart#total", page.text("#details h2")

    page.click("#reset", "Reset zoom")

    assert_equal "Set#each", page.name_at(2, 0.7)
  end

  def test_search_gives_the_matched_share_and_fades_the_rest
    page = open_shop
    colours = -> { [page.colour_at(4, 0.2), page.colour_at(2, 0.7)] }
    matching, other = colours.call
    page.press("/", "SORT")

    assert_equal "40.0% (40 samples, 400.0 ms) in 1 method", page.text("#matched")
    assert_equal [SORT.first], page.names
    assert_equal matching, colours.call.first
    refute_equal other, colours.call.last

    { "/cart|sort/" => /\A60.0% .* 2 methods/, "rack-3" => /\A60.0% .* 1 method/, "[gc" => /\A10.0% /,
      "/(/" => /not a valid/, "nothing" => /\A0.0% .* 0 methods/ }.each do |query, answer|
      page.press(:escape, "/", query)

      assert_match answer, page.text("#matched")
    end
  end

  def test_the_inverted_view_goes_from_the_work_to_its_callers
    page = open_shop
    page.click("nav button", "Inverted")

    assert_equal ["Array#sort", "C", "Total 40.0% (40 samples, 400.0 ms)"], page.hover(1, 0.39).first(3)
    assert_equal(["Cart#total", RACK.first], [0.29, 0.31].map { |share| page.name_at(2, share) })
    assert_equal "<main>", page.name_at(4, 0.1)
  end

  def test_the_table_sorts_and_shows_hot_lines_callers_and_callees
    page = open_shop

    assert_equal ["40.0%", "40", "40.0%", "40", SORT.first], page.rows.first
    page.click("#methods th button", "Total")

    assert_equal ["<main>", RACK.first, "Cart#total"], page.names.first(3)
    page.click("#methods th button", "Method")
    by_name = page.names
    page.click("#methods th button", "Method")

    assert_equal [by_name.sort, by_name.sort.reverse], [by_name, page.names]
    page.click("#methods tbody td", "Cart#total")

    assert_equal [%w[cart.rb:12 – 40.0%], %w[cart.rb:11 10.0% 10.0%]], page.rows("#lines")
    assert_includes page.text("#lines tbody tr"), "calls Array#sort, [gc marking]"
    assert_equal [[RACK.first, "50.0%"]], page.rows("#callers")
    assert_equal [[SORT.first, "30.0%"], ["[gc marking]", "10.0%"]], page.rows("#callees")
  end

  def test_idle_time_is_left_out_until_it_is_chosen
    profile = PprofBuilder.new(types: %w[samples/count wall/nanoseconds])
    profile.add([MAIN, SORT], 10, state: "blocked", endpoint: "Carts#show", unnamed_thread: "main")
    profile.add([MAIN, RACK], 90, state: "blocked", thread: "reaper")
    page = Page.new(convert(profile, "idle.html"))

    assert_equal ["90.0% of the time is idle and left out", ["<main>", SORT.first]],
                 [page.text("#idle"), page.names.sort]
    page.filter("busy or idle", "all")

    assert_equal ["", 3], [page.text("#idle"), page.names.size]
    page.filter("thread", "main")

    assert_equal ["<main>", SORT.first], page.names.sort
  end

  def test_filters_by_thread_state_and_any_label_combine
    page = open_shop
    page.filter("thread", "web")

    assert_match(/Total 100.0% \(60 samples/, page.hover(2, 0.99)[2])
    page.filter("state", "gvl")

    assert_equal [["100.0%", "10"]], page.rows.select { |row| row.last == SORT.first }.map { _1.first(2) }
    refute_includes page.text("select[name='tenant']"), "acme"
    %w[thread state].each { |key| page.filter(key, "all") }
    page.filter("tenant", "acme")

    assert_equal ["<main>", "Set#each"], page.names.sort
    page.filter("tenant", "none")

    assert_match(/\(75 samples/, page.hover(0, 0.5).last)
  end

  def test_a_gem_folds_into_its_callers_with_the_c_that_it_calls
    page = open_shop
    page.click("#legend button", "gem")

    assert_equal "Cart#total", page.name_at(2, 0.1)
    assert_equal({ SORT.first => "30", "<main>" => "10" },
                 page.rows.to_h { |row| [row.last, row[1]] }.slice(SORT.first, "<main>", RACK.first))
    page.click("#methods tbody td", "<main>")

    assert_includes page.text("#lines tbody tr"), "calls #{RACK.first}"
  end

  def test_six_kinds_of_code_have_six_colours_in_light_and_in_dark
    places = [[1, 0.5], [2, 0.5], [2, 0.7], [4, 0.2], [2, 0.9], [4, 0.35]]
    light, dark = %w[light dark].map do |scheme|
      page = open_shop(scheme: scheme)
      places.map { |place| page.colour_at(*place) }
    end

    (light.combination(2).to_a + dark.combination(2).to_a).each do |one, other|
      assert_operator one.zip(other).sum { |a, b| (a - b).abs }, :>, 40
    end
    assert_operator light.map(&:sum).min, :>, dark.map(&:sum).max

    page = open_shop
    page.press("t")

    assert_equal(dark, places.map { |place| page.colour_at(*place) })
    assert_equal %w[application gem Ruby C kernel GC], page.texts("#legend button").map { _1[/\A[a-z]+/i] }
  end

  def test_the_keys_alone_reach_everything
    page = open_shop
    chosen = -> { page.text("#status").split(" · ").first }
    page.press(:down, :down, :right)

    assert_equal "Set#each", chosen.call
    page.press(:left, :down, :enter)

    assert_equal ["Cart#total", "Cart#total"], [chosen.call, page.name_at(3, 0.99)]
    page.press(:escape, "/", "/sort|marking/", :enter)

    assert_equal [SORT.first, nil], [chosen.call, page.name_at(3, 0.99)]
    page.press(:enter)

    assert_equal "[gc marking]", chosen.call
    page.press(:escape, "i", "m", :up, :up, :up, :up, :down)

    assert_equal ["true", page.names[1]], [page.find("#inverted").attribute("aria-pressed"), chosen.call]
    page.press("?")

    assert_predicate page.find("#help"), :displayed?
  end

  def test_recursion_counts_once_in_a_tangled_profile
    page = Page.new(convert(tangled_profile, "a.html"))
    page.filter("thread", "t1")
    samples = converted_samples.select { |sample| sample.labels["thread"] == "t1" }

    assert_equal(self_and_total(samples), page.rows.to_h { |row| [row.last, row.values_at(1, 3).map(&:to_i)] })
    page.press("g", "/", "m1")

    assert_includes page.text("#matched"), "(#{samples.select { _1.names.grep(/m1/).any? }.sum(&:weight)} samples"
  end

  def test_allocations_are_weighed_by_objects_or_by_bytes
    profile = PprofBuilder.new(types: %w[alloc_objects/count alloc_space/bytes])
    profile.add(["many"], 900, 1024, class: "String").add(["large"], 100, 3072, class: "Array")
    page = Page.new(convert(profile, "a.html"))

    assert_equal %w[Allocations many], [page.text("h1"), page.name_at(1, 0.7)]
    page.click("#measures button", "bytes")

    assert_equal "Total 75.0% (100 objects, 3.0 KiB)", page.hover(1, 0.7)[2]
  end

  def test_a_diff_shows_what_grew_shrank_and_is_noise
    page = Page.new(convert_diff("a.html"))
    steady, _wavers, grew, gone = [0.2, 0.5, 0.8, 0.95].map { |share| page.colour_at(2, share) }
    shares = page.rows.map { |row| row.values_at(0..2, 4..5) }

    assert_equal [%w[+20.0 10.0% 30.0% +20.0 grew], %w[−20.0 20.0% – −20.0 gone]], shares.first(2).sort_by(&:first)
    assert_includes shares, %w[(−1.0) 40.0% 39.0% (−1.0) steady]
    assert_match(/\ATotal 30.0% → 31.0% \(\+1.0 points, within noise\), /, page.hover(2, 0.5)[2])
    assert_operator grew.first, :>, grew.last + 60
    assert_operator gone.last, :>, gone.first + 60
    assert_in_delta steady.first, steady.last, 20
  end

  def test_hostile_names_stay_text
    page = Page.new(convert(hostile_profile, "a.html"))
    count = printable_hostile_names.size
    tips = Array.new(count) { |index| page.name_at(1, (index + 0.5) / count) }
    count.times { page.press("n") }

    assert_equal [printable_hostile_names.sort] * 2, [page.names.sort, tips.sort]
    assert_equal count + 1, page.texts("#filters select").size
    assert_equal ["CPU time · rbloupe"], page.texts("title")
    assert_equal [3, 0], [page.texts("script").size, page.texts("img").size]
  end

  def test_an_empty_profile_says_so
    assert_ran rbloupe("record", "-o", "a.html", "--", "true")
    page = Page.new(path("a.html"))
    page.press(:down, :enter, "i", "n", "m", "/", "x", :enter)

    assert_predicate page.find("#nothing"), :displayed?
  end

  # `make bench` times it. Here, the work for a picture must not depend on the number of stacks.
  def test_of_100_000_stacks_it_draws_only_what_can_be_seen
    stacks = Array.new(100_000) { |number| ["main", *number.digits(7).map { "f#{_1}" }, "leaf#{number}"] }
    File.write(path("a.folded"), stacks.map { |stack| "#{stack.join(';')} 1\n" }.join)
    assert_ran rbloupe("report", "a.folded", "-o", "a.html")
    page = Page.new(path("a.html"))
    page.run(<<~SCRIPT)
      const { prototype } = CanvasRenderingContext2D;
      const { clearRect, fillRect } = prototype;
      prototype.clearRect = function (...box) { window.drawn = 0; clearRect.apply(this, box); };
      prototype.fillRect = function (...box) { window.drawn++; fillRect.apply(this, box); };
    SCRIPT
    page.press("i", "i")

    assert_includes 1000..10_000, page.run("return window.drawn")
    assert_operator page.rows.size, :<=, 200
    page.press("/", "leaf54321", :enter)

    assert_equal "leaf54321 · Total <0.1% (1 sample) · Self <0.1% (1 sample)", page.text("#status")
    assert_predicate page.find("#reset"), :enabled?
  end

  private

  def open_shop(**options)
    total = ->(line) { ["Cart#total", "/srv/cart.rb", line] }
    web = { thread: "web", state: "running" }
    profile = PprofBuilder.new
    profile.add([MAIN, RACK, total[12], SORT], 30, **web)
    profile.add([MAIN, RACK, total[12], ["[gc marking]", "", 0]], 10, **web)
    profile.add([MAIN, RACK, total[11]], 10, **web)
    profile.add([MAIN, RACK, SORT], 10, thread: "web", state: "gvl")
    profile.add([MAIN, ["Set#each", "/usr/lib/ruby/3.1.0/set.rb", 511]], 25, thread: "jobs", tenant: "acme")
    profile.message.mapping << PprofBuilder::Schema::Mapping.new(id: 1, filename: profile.string("[kernel]"))
    profile.add([MAIN, profile.add_location(mapping_id: 1, line: [profile.line("vfs_read")])], 15, thread: "jobs")
    Page.new(convert(profile, "shop.html"), **options)
  end
end
