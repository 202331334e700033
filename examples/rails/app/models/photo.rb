class Photo < ActiveRecord::Base
  def incoming_path = Rails.root.join("incoming", file)
  def storage_path = Rails.root.join("storage", file)
end
