class PhotosController < ActionController::Base
  def index
    session[:visitor] ||= SecureRandom.hex(8)
    @photos = Photo.where(visitor: session[:visitor]).order(:id)
  end

  def create
    photo = Photo.new(visitor: session.fetch(:visitor), file: SecureRandom.hex(16), uploaded_on: Socket.gethostname)
    IO.copy_stream(params.require(:photo).to_io, photo.incoming_path)
    Photo.transaction do
      photo.save!
      DevelopPhotoJob.set(wait: params[:wait].to_i.seconds).perform_later(photo)
    end
    redirect_to root_path
  end
end
