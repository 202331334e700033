# Rails from Debian's packages, with Delayed Job on hostname queues. Before the first `primetime up`:
#   echo "SECRET_KEY_BASE=$(openssl rand -hex 64)" > .env
name: gallery
app:
  runtime: puma
  packages: [ruby-railties, ruby-activerecord, ruby-activejob, ruby-actionpack, ruby-actionview, ruby-mysql2, ruby-delayed-job-active-record, rake]
  migrate: rake db:migrate
  worker: rake jobs:work QUEUE=$QUEUE
  pending_jobs: rake queue:count
  move_jobs: rake queue:move
  health: /up
  public: public
  shared: [storage]
  scratch: [incoming]
  secrets: .env
web: {nodes: 2}
cron:
  - {name: tally, schedule: "* * * * *", run: rake photos:tally}
