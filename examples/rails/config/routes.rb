Rails.application.routes.draw do
  root "photos#index"
  resources :photos, only: :create
  get "up" => "rails/health#show"
end
