# frozen_string_literal: true

require "io/wait"
require "socket"
require_relative "headers"

module Rbloupe
  # One conversation with the agent, over its Unix socket. No step waits for longer than the timeout.
  class Connection
    # The agent is absent, slow or refuses. `status` says so in HTTP's terms.
    class Failure < StandardError
      attr_reader :status

      def initialize(message, status = 503)
        super(message)
        @status = status
      end
    end

    HEAD = /\A\d{3} \d{1,9} [ -~]{1,100}\n/.freeze
    MAX_HEAD_BYTES = 120

    def initialize(path, timeout)
      @path = path
      @timeout = timeout
    end

    # Returns the content type and the body of a good answer.
    def ask(message)
      deadline = now + @timeout
      socket = (@socket ||= Socket.new(:UNIX, :STREAM).tap { |fresh| connect(fresh) })
      tell(socket, message)
      status, type, body = receive(socket, deadline)
      raise Failure.new(Headers.value(body), status) unless status == 200

      [type, body]
    rescue SystemCallError, IOError, ArgumentError => e
      raise Failure, "the agent cannot be reached (#{e.class}): is `rbloupe agent` running, with this socket?"
    end

    def close
      @socket&.close
    end

    private

    # A Unix socket connects at once, or not at all.
    def connect(socket)
      socket.connect_nonblock(Socket.sockaddr_un(@path))
    rescue StandardError
      socket.close
      raise
    end

    def tell(socket, message)
      socket.write_nonblock("#{message}\n")
    rescue Errno::EPIPE
      nil # a busy agent has said why, and hung up
    end

    def receive(socket, deadline)
      bytes = "".b
      until HEAD.match?(bytes)
        raise Failure, "what answers on the socket is not the agent" if bytes.bytesize > MAX_HEAD_BYTES

        bytes << read(socket, deadline)
      end
      head, _, body = bytes.partition("\n")
      status, size, type = head.split(" ", 3)
      body << read(socket, deadline) while body.bytesize < size.to_i
      [status.to_i, type.to_s, body]
    end

    def read(socket, deadline)
      left = deadline - now
      raise Failure, "the agent did not answer within #{@timeout} s" unless left.positive? && socket.wait_readable(left)

      socket.readpartial(65_536)
    end

    def now
      Process.clock_gettime(Process::CLOCK_MONOTONIC)
    end
  end
  private_constant :Connection
end
