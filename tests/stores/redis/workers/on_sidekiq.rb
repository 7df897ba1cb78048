# Without arguments, a Sidekiq worker. With them, it sends those jobs.
require "sidekiq"

class Export
  include Sidekiq::Worker

  def perform(name)
    File.write("#{ENV["FOLDER"]}/#{name}.on.#{ENV["POD"]}", "")
    sleep 0.05 until File.exist?("#{ENV["FOLDER"]}/#{name}.may-end")
  end
end

if $PROGRAM_NAME != __FILE__
  require "sidekiq/launcher"
  Sidekiq::Launcher.const_set(:BEAT_PAUSE, 0.5) # In place of 5 s, to keep the tests short.
elsif ARGV.empty?
  # One thread: an idle second one can fetch a job that the shutdown has just put back, and die with it.
  exec({ "DYNO" => ENV["POD"] }, "sidekiq", "-r", File.expand_path(__FILE__), "-q", ENV["QUEUE"], "-c", "1", "-t", "1")
else
  ARGV.each { |name| Sidekiq::Client.push("class" => Export, "args" => [name], "queue" => ENV["QUEUE"], "jid" => name) }
end
