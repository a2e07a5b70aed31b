require "json"
require_relative "pprof"

# Decodes each protocol's requests, and turns down what the real collector would turn down or silently change.
class CollectorProtocols
  Invalid = Class.new(StandardError)

  # `samples` are Pprof::Sample, `bytes` is the uncompressed pprof's size, and `build_ids` are by file.
  Profile = Struct.new(:labels, :samples, :start_ns, :duration_ns, :types, :id, :bytes, :comments, :build_ids)

  PYROSCOPE_LIMITS = { samples: 16_000, depth: 1000, bytes: 2 << 20, burst: 2 << 20, rate: 4 << 20, age: 3600 }.freeze
  ROUTES = {
    "/push.v1.PusherService/Push" => [:pyroscope, "application/proto"],
    "/api/profiles/writeraw" => [:parca, "application/json"],
    "/v1development/profiles" => [:otlp, "application/x-protobuf"],
    "/pprof" => [:plain, "application/octet-stream"]
  }.freeze

  Dir.mktmpdir do |directory|
    Toolbox.run("protoc", "--ruby_out=#{directory}", "-I#{__dir__}", "collector.proto")
    require "#{directory}/collector_pb"
  end

  NO_LINK = StandIn::Export::Link.new(trace_id: "\0".b * 16, span_id: "\0".b * 8)

  attr_writer :fail_series

  def initialize(limits)
    @limits = PYROSCOPE_LIMITS.merge(limits)
    @starts = {}
    @admitted = Hash.new(0) # bytes, by the time of their request
    @lock = Mutex.new
  end

  # Gives the profiles that are stored, and the reply.
  def receive(request)
    protocol, type = ROUTES.fetch(request.path) { raise Invalid, "no route #{request.path}" }
    demand request.headers["content-type"] == type, "the content type is not #{type}"
    body = request.headers["content-encoding"] == "gzip" ? Zlib.gunzip(request.body) : request.body
    profiles = send(protocol, body)
    return whole_or_nothing(profiles) unless %i[pyroscope otlp].include?(protocol)

    profiles.each { |profile| demand_own_start(profile) }
    each_by_itself(profiles, protocol, request.time)
  end

  private

  def demand(condition, complaint)
    raise Invalid, complaint unless condition
  end

  def demand_own_start(profile)
    first = @starts[[profile.labels, profile.types, profile.start_ns / 1_000_000]] ||= profile.id
    demand first == profile.id, "Pyroscope would take this profile for a replica of another"
  end

  def whole_or_nothing(profiles)
    fault = profiles.filter_map { |profile| @fail_series&.call(profile.labels) }.first
    return [profiles, [200]] unless fault

    [[], [fault == :invalid ? 400 : 429, "a series is #{fault}"]]
  end

  # Pyroscope stores the good series of any request. Its push route gives the first error, and its OTLP route all.
  def each_by_itself(profiles, protocol, time)
    errors = @lock.synchronize do
      @tokens = tokens_at(time)
      profiles.map { |profile| error_of(profile, time) }
    end
    stored = profiles.reject.with_index { |_, index| errors[index] }
    return [stored, [200]] if errors.none?

    code, message = errors.compact.first
    if protocol == :pyroscope
      return [stored, [code == "invalid_argument" ? 400 : 429, JSON.generate(code: code, message: message)]]
    end

    list = errors.each_with_index.filter_map do |error, index|
      "push series with index #{index} and id #{index}-0 failed: #{error.join(': ')}" if error
    end
    [stored, [errors.compact.assoc("invalid_argument") ? 400 : 429,
              "failed to make a GRPC request: #{"#{list.size} errors: " unless list.one?}#{list.join('; ')}\n"]]
  end

  def error_of(profile, time)
    fault = @fail_series&.call(profile.labels)
    if fault == :throttled || !within_rate?(profile.bytes + profile.labels.to_a.join.bytesize, time)
      ["resource_exhausted", "push rate limit (4.0 MiB) exceeded while adding 2.0 KiB"]
    elsif fault
      ["invalid_argument", "invalid labels '#{profile.labels}' with error: invalid label value"]
    end
  end

  def within_rate?(bytes, time)
    return false if @tokens < bytes

    @tokens -= bytes
    @admitted[time] += bytes
  end

  # Decoding is far slower here than in Pyroscope, so requests get this far in another order than they came in.
  # No stretch of time around `time` may have more than the burst and its share of the rate.
  def tokens_at(time)
    debts = @admitted.partition { |at, _| at <= time }.map do |side|
      sum = 0
      side.sort_by { |at, _| (at - time).abs }
          .map { |at, bytes| (sum += bytes) - ((at - time).abs * @limits[:rate]) }.push(0).max
    end
    @limits[:burst] - debts.sum
  end

  def pyroscope(body)
    StandIn::Push.decode(body).series.flat_map do |series|
      labels = series_labels(series.labels.map { |pair| [pair.name, pair.value] })
      series.samples.map { |raw| within_limits(pprof(raw.raw_profile, labels)).tap { |profile| profile.id = raw.id } }
    end
  end

  def parca(body)
    JSON.parse(body).fetch("series").flat_map do |series|
      labels = series_labels(series.dig("labels", "labels").map { |pair| pair.fetch_values("name", "value") })
      series.fetch("samples").map { |raw| pprof(raw.fetch("rawProfile").unpack1("m0"), labels) }
    end
  end

  # A profile for each route, if the file holds several.
  def plain(body)
    whole = pprof(body, {})
    whole.samples.group_by { |sample| sample.labels["route"] }.values.map do |samples|
      whole.dup.tap do |profile|
        profile.samples = samples
        profile.labels = samples.first.labels
      end
    end
  end

  def otlp(body)
    request = StandIn::Export.decode(body)
    request.dictionary.class.descriptor.each do |table|
      zero = request.dictionary[table.name].first
      expected = table.name == "link_table" ? NO_LINK : zero.class.new
      demand zero && zero == expected, "#{table.name} does not begin with its zero value"
      demand request.dictionary[table.name].map { |entry| entry.respond_to?(:to_proto) ? entry.to_proto : entry }
                    .uniq!.nil?, "#{table.name} has an entry twice"
    end
    frames = request.dictionary.location_table.drop(1).map { |location| otlp_frame(request.dictionary, location) }
    frames.unshift(nil)
    request.resource_profiles.flat_map do |of_resource|
      labels = unique(of_resource.resource.attributes.map { |pair| [pair.key, pair.value.string_value] })
      demand !labels.key?("service_name"), "Pyroscope would add a second service_name"
      profiles = of_resource.scope_profiles.flat_map { |of_scope| of_scope.profiles.to_a }
      demand profiles.uniq(&:profile_id) == profiles, "two profiles have one id"
      profiles.map { |profile| within_limits(otlp_profile(profile, request.dictionary, frames, labels)) }
    end
  end

  def otlp_profile(profile, tables, all_frames, labels)
    type, period = [profile.sample_type, profile.period_type].map do |pair|
      "#{tables.string_table[pair.type]}/#{tables.string_table[pair.unit]}"
    end
    demand (type == "samples/count") == (period == "cpu/nanoseconds"), "Pyroscope would not take it for CPU time"
    demand profile.profile_id.bytesize == 16, "the id is not 16 bytes"
    samples = profile.samples.map do |sample|
      frames = tables.stack_table[sample.stack_index].location_indices.map { |index| all_frames.fetch(index) }
      link = tables.link_table[sample.link_index].to_h.to_h { |key, id| [key.to_s, id.unpack1("H*")] }
      link.clear if sample.link_index.zero?
      Pprof::Sample.new(frames, sample.values.sum, sample.values.sum * profile.period, link)
    end
    Profile.new(labels, samples, profile.time_unix_nano, profile.duration_nano, [type], profile.profile_id,
                least_pprof_bytes(samples), [], otlp_build_ids(tables))
  end

  # Pyroscope turns each profile into a pprof of its own, and holds that to its limits.
  def least_pprof_bytes(samples)
    frames = samples.flat_map(&:frames)
    frames.size + frames.flat_map { |frame| [frame.name, frame.file] }.uniq.sum(&:bytesize)
  end

  def otlp_build_ids(tables)
    tables.mapping_table.each_with_object({}) do |mapping, ids|
      mapping.attribute_indices.map { |index| tables.attribute_table[index] }.each do |attribute|
        demand tables.string_table[attribute.key] == "process.executable.build_id.gnu", "an attribute is unknown"
        ids[tables.string_table[mapping.filename]] = attribute.value.string_value
      end
    end
  end

  def otlp_frame(tables, location)
    demand tables.mapping_table[location.mapping_index], "a location has no mapping"
    function = tables.function_table[location.lines.first.function_index]
    Pprof::Frame.new(tables.string_table[function.name], tables.string_table[function.filename],
                     location.lines.first.line)
  end

  def pprof(bytes, labels)
    parsed = Pprof.new(bytes: bytes)
    message = parsed.message
    [message.mapping, message.location, message.function].each do |table|
      demand table.map(&:id) == (1..table.size).to_a, "an id is not its position plus one"
    end
    demand parsed.samples.any?, "the profile is empty"
    Profile.new(labels, parsed.samples, message.time_nanos, message.duration_nanos, parsed.sample_types, nil,
                Zlib.gunzip(bytes).bytesize, message.comment.map { |index| message.string_table[index] })
  end

  def unique(pairs)
    pairs.to_h.tap { |labels| demand labels.size == pairs.size, "a label is repeated" }
  end

  def series_labels(pairs)
    unique(pairs).tap do |labels|
      demand labels.key?("__name__"), "__name__ is missing"
      demand labels.size <= 30, "too many labels"
      demand labels.keys.all?(/\A[A-Za-z_]\w{0,1023}\z/), "a label's name is invalid"
      demand labels.values.all? { |value| value.bytesize.between?(1, 2048) }, "a label's value is invalid"
    end
  end

  def within_limits(profile)
    demand profile.bytes <= @limits[:bytes], "the profile is too large"
    demand profile.samples.size <= @limits[:samples], "too many samples"
    demand profile.samples.all? { |sample| sample.frames.size <= @limits[:depth] }, "a stack is too deep"
    demand (Time.now.to_f - (profile.start_ns / 1e9)).between?(-600, @limits[:age]), "outside the time window"
    profile
  end
end
