production:
  attachments_storage_path: /srv/app/current/files
  email_delivery:
    delivery_method: :smtp
    smtp_settings: {address: 127.0.0.1, port: 25, enable_starttls_auto: false}
