require "rails"
require "active_record/railtie"
require "active_job/railtie"
require "action_controller/railtie"
require "delayed_job_active_record"

module Gallery
  class Application < Rails::Application
    config.load_defaults 7.2
    config.eager_load = true
    config.enable_reloading = false
    config.logger = ActiveSupport::Logger.new($stdout.tap { |out| out.sync = true })
    config.log_level = :warn
    config.active_record.dump_schema_after_migration = false
    config.active_job.queue_adapter = :delayed_job
    # Sessions live in the cookie, so any node can serve any visitor and a visit writes no row.
    config.session_store :cookie_store, key: "_gallery_session"
  end
end

Delayed::Worker.sleep_delay = 1
