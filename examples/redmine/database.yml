production:
  adapter: mysql2
  host: <%= ENV["DB_HOST"] %>
  port: <%= ENV["DB_PORT"] %>
  database: <%= ENV["DB_NAME"] %>
  username: <%= ENV["DB_USER"] %>
  password: "<%= ENV["DB_PASSWORD"] %>"
  encoding: utf8mb4
  pool: 10
  variables:
    tx_isolation: READ-COMMITTED
