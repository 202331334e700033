class DevelopPhotoJob < ActiveJob::Base
  # The file is on this node's disk, so the job goes on this node's queue.
  queue_as { ENV.fetch("QUEUE") }
  self.enqueue_after_transaction_commit = :never

  def perform(photo)
    FileUtils.mv(photo.incoming_path, photo.storage_path) unless photo.storage_path.exist?
    photo.update!(digest: Digest::SHA256.file(photo.storage_path).hexdigest, developed_on: Socket.gethostname, release: ENV.fetch("RELEASE"))
  end
end
