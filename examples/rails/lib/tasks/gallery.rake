namespace :queue do
  desc "Print how many jobs on $QUEUE are due or running"
  task count: :environment do
    puts Delayed::Job.where(queue: ENV.fetch("QUEUE"), failed_at: nil, run_at: ..Time.current).count
  end

  desc "Move the jobs of $FROM to $TO, and free any that a dead worker had locked"
  task move: :environment do
    Delayed::Job.where(queue: ENV.fetch("FROM")).update_all(queue: ENV.fetch("TO"), locked_at: nil, locked_by: nil)
  end
end

namespace :photos do
  desc "Print a line for cron to mail"
  task tally: :environment do
    puts "#{Photo.count} photos, counted by release #{ENV.fetch("RELEASE")}"
  end
end
