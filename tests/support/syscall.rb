# What a process is doing in the kernel.
module Syscall
  PPOLL = RUBY_PLATFORM.start_with?("aarch64") ? 73 : 271

  # rbloupe first waits there once it has read its targets' files and started its timers.
  def self.in_ppoll?(pid)
    File.read("/proc/#{pid}/syscall").start_with?("#{PPOLL} ")
  end
end
