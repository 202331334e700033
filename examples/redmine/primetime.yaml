# Debian's Redmine, unmodified. Before the first `primetime up`, give it a key for its cookies:
#   echo "SECRET_KEY_BASE=$(openssl rand -hex 64)" > .env
# Sign in as admin, with the password admin.
name: redmine
app:
  packages: [redmine, redmine-mysql, puma]
  setup: sh setup.sh database.yml configuration.yml
  build: ln -s /var/lib/redmine/default/public public
  migrate: cd /usr/share/redmine && bundle exec rake db:migrate && bundle exec rake redmine:load_default_data
  web: cd /usr/share/redmine && exec puma --threads 5:5 --bind tcp://127.0.0.1:$PORT config.ru
  concurrency: 5
  health: /login
  public: public
  shared: [files]
  env: {RAILS_ENV: production, RAILS_LOG_TO_STDOUT: "1", REDMINE_LANG: en, SCHEMA: /dev/null}
  secrets: .env
web: {nodes: 2}
cron:
  - {name: reminders, schedule: "0 8 * * 1-5", run: cd /usr/share/redmine && bundle exec rake redmine:send_reminders}
mail: {from: redmine@example.com}
