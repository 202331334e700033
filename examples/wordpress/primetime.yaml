# Debian's WordPress. Before the first `primetime up`, choose the password of the user admin:
#   printf 'ADMIN_PASSWORD=%s\nSALT=%s\n' "$(openssl rand -hex 12)" "$(openssl rand -hex 32)" > .env
name: blog
app:
  runtime: php-fpm
  packages: [wordpress, wordpress-theme-twentytwentyfive, php-cli]
  build: sh build.sh
  migrate: php install.php
  public: public
  shared: [public/wp-content/uploads]
  secrets: .env
web: {nodes: 2}
cron:
  - {name: wp-cron, schedule: "*/5 * * * *", run: php public/wp-cron.php}
