class CreatePhotosAndJobs < ActiveRecord::Migration[7.2]
  def change
    create_table :photos do |t|
      t.string :visitor, null: false, index: true
      t.string :file, :uploaded_on, null: false
      t.string :digest, :developed_on, :release
    end

    create_table :delayed_jobs do |t|
      t.integer :priority, :attempts, default: 0, null: false
      t.text :handler, :last_error
      t.datetime :run_at, :locked_at, :failed_at
      t.string :locked_by, :queue
      t.timestamps null: true
      t.index %i[queue run_at]
    end
  end
end
