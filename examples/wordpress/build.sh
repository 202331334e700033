# Copies WordPress into the release, so that a plugin or theme added to public/wp-content ships with it.
set -eu
tar -C /usr/share/wordpress --dereference --exclude=./wp-content/uploads --exclude=./.htaccess -c . | tar -C public -x
cp wp-config.php public/
