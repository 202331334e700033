# Points Debian's default Redmine instance at the fleet. It runs once, as root, when the image is built.
set -eu
install -m 644 database.yml configuration.yml /etc/redmine/default/

# The package made a key of its own, and an image must hold none: SECRET_KEY_BASE takes its place.
rm /etc/redmine/default/secret_key.txt

cd /usr/share/redmine
bundle install --local --quiet # now that database.yml names an adapter
RAILS_ENV=production SECRET_KEY_BASE_DUMMY=1 bundle exec rake assets:precompile
rm -f /var/cache/redmine/default/tmp/local_secret.txt
chown -R app: /var/lib/redmine /var/cache/redmine /var/log/redmine
