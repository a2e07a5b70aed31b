require_relative "../support/page"
require_relative "../support/reports"

# The page's views: that they agree with the terminal's, have addresses, and follow what is chosen.
class PageViewsTest < TestCase
  include Reports

  MAIN = ["<main>", "/srv/shop.rb", 3].freeze
  EACH = ["Array#each", "<cfunc>", 0].freeze
  PARSE = ["Time.parse", "/usr/lib/ruby/3.1.0/time.rb", 379].freeze
  RACK = ["Rack::Runtime#call", "/srv/gems/rack-3.1.8/lib/rack/runtime.rb", 24].freeze

  def teardown
    assert_empty Browser.errors
  ensure
    super
  end

  def test_my_code_and_hot_lines_agree_with_the_terminal
    page = open_cart
    page.press("a")

    assert_equal(rows("a.pb", "--app", "--by", "method").except("[outside the application]"),
                 page.rows.to_h { |row| [row.last, row.values_at(1, 3).map(&:to_i)] })
    assert_match(/\Acart.rb:17calls Time.parse/, page.text("#lines tbody tr"))
    assert_equal "5.0% is outside the application", page.text("#outside")
    page.press("a", "/", "/^Cart#total/", :enter)

    assert_equal %w[cart.rb:17 cart.rb:19], page.rows("#lines").map(&:first).first(2)
    assert_equal [["<main>", "95.0%"]], page.rows("#callers")
    assert_equal [["Time.parse", "60.0%"]], page.rows("#callees")
    assert_match(/60 +60.0%.* Time.parse/, report("a.pb", "--method", "Cart#total"))
  end

  def test_a_link_and_back_restore_the_view
    page = open_cart
    page.filter("tenant", "a&b=c")
    page.click_frame(2, 0.5)
    page.press("/", "parse")
    view = ->(shown) { [shown.text("#matched"), shown.find("#reset").enabled?, shown.names, shown.name_at(3, 0.99)] }
    seen = view.call(page)
    fragment = page.fragment
    2.times { page.back }

    assert_equal ["", false], view.call(page).first(2)
    assert_equal seen, view.call(Page.new(path("a.html"), fragment: fragment))
    nonsense = Page.new(path("a.html"), fragment: "view=x&zoom=99.1&range=1.2&is.none=1&fold=-&measure=7")

    assert_equal 6, nonsense.names.size
  end

  def test_menus_have_the_shares_of_what_is_shown
    write_profile("a.pb", types: %w[alloc_objects/count alloc_space/bytes]) do |profile|
      profile.add(["many"], 900, 1000, class: "String", job: "a").add(["large"], 100, 3000, class: "Array", job: "a")
      profile.add(["other"], 1000, 1000, class: "Array", job: "b")
    end
    page = open_page
    classes = -> { page.texts("select[name='class'] option").drop(1) }
    page.filter("job", "a (")

    assert_equal ["class: String (90.0%)", "class: Array (10.0%)"], classes.call
    page.click("#measures button", "bytes")

    assert_equal ["class: Array (75.0%)", "class: String (25.0%)"], classes.call
  end

  def test_a_row_leads_to_its_widest_frame_in_both_directions
    write_profile("a.pb") do |profile|
      (1..3).each { |line| profile.add([MAIN, ["many", "/a.rb", line], ["goal", "/a.rb", 9], EACH], 20) }
      profile.add([MAIN, ["one", "/a.rb", 5], ["goal", "/a.rb", 9], PARSE], 40)
    end
    page = open_page
    2.times do
      page.click("#methods tbody td", "goal")

      assert_match(/\Agoal · Total 60.0%/, page.text("#status"))
      page.press("i")
    end
  end

  def test_zoom_focus_and_search_survive_the_other_controls
    page = open_cart
    page.click_frame(3, 0.1)
    page.press("i", "i")

    assert_equal "Array#each", page.name_at(3, 0.99)
    page.click("#legend button", "Ruby library")
    page.press(:down, "/", "Time.parse")

    assert_match(/\Ablock in Cart#total/, page.text("#status"))
    assert_match(/\A60.0% .* in 1 method, 1 folded away/, page.text("#matched"))
    page.press(:escape, "/", "func")

    assert_match(/ 0 methods/, page.text("#matched"))
  end

  def test_names_have_room_in_narrow_windows
    [390, 830].each do |width|
      page = open_cart(width: width)

      assert_operator page.run("return document.documentElement.scrollWidth"), :<=, width
      assert_operator page.find("#methods tbody td:last-child").rect.width, :>, 220
    end
  end

  def test_a_drag_across_the_timeline_chooses_that_time
    script = "def early = sleep(0.5); def late = sleep(0.5); Witness.wait_for_recording; early; Witness.note(at: " \
             "Time.now.to_f); late"
    profile = record_released([ruby.path, "-r#{WORKLOADS}/witness.rb", "-e", script], "--mode", "wall", "-o", "a.html")
    turn = ((facts("at").first * 1e9) - profile.message.time_nanos) / profile.message.duration_nanos
    page = Page.new(path("a.html"))

    assert_equal [["main"], true], [page.texts("#lanes li"), page.text("#states").include?("blocked")]
    page.drag(0.01, turn - 0.03)

    assert_equal ["Object#early"], page.names.grep(/early|late/)
    page.drag(0.99, turn + 0.03)

    assert_equal ["Object#late"], Page.new(path("a.html"), fragment: page.fragment).names.grep(/early|late/)
  end

  def test_a_diff_has_the_absolute_change_beside_the_share
    write_profile("before.pb") { |profile| profile.add(%w[steady], 1000).add(%w[slower], 1000) }
    write_profile("after.pb") { |profile| profile.add(%w[steady], 1740).add(%w[slower], 5000) }
    assert_ran rbloupe("diff", "before.pb", "after.pb", "-o", "a.html")
    page = Page.new(path("a.html"))

    assert_includes page.rows, ["−24.2", "50.0%", "25.8%", "+7.4 s", "−24.2", "steady"]
    assert_includes page.text("#summary"), "compare shares"
  end

  def test_a_label_that_is_new_on_each_sample_does_not_grow_the_page
    sizes = [2000, 8000].map do |count|
      write_profile("a.pb") { |profile| count.times { profile.add([MAIN], 1, trace_id: "trace #{_1}", job: "a") } }
      assert_ran rbloupe("report", "a.pb", "-o", "a.html")
      assert_ran rbloupe("diff", "a.pb", "a.pb", "-o", "diff.html")
      %w[a.html diff.html].map { File.size(path(_1)) }
    end

    sizes.transpose.each { |few, many| assert_in_delta few, many, 100 }
    assert_equal "trace_id: [others] (87.5%)", Page.new(path("a.html")).texts("select option")[1]
    assert_ran rbloupe("report", "a.pb", "-o", "again.pb.gz")
    assert_equal 8000, Pprof.new(path("again.pb.gz")).samples.size
  end

  private

  def open_page(**options)
    assert_ran rbloupe("report", "a.pb", "-o", "a.html")
    Page.new(path("a.html"), **options)
  end

  # Cart#total loops on line 15, parses in the block on line 17, and calls itself on line 19.
  def open_cart(**options)
    total = ->(line) { ["Cart#total", "/srv/cart.rb", line] }
    write_profile("a.pb") do |profile|
      profile.add([MAIN, total[15], EACH, ["block in Cart#total", "/srv/cart.rb", 17], PARSE], 60, tenant: "a&b=c")
      profile.add([MAIN, total[19], total[19]], 35).add([RACK], 5)
    end
    open_page(**options)
  end
end
