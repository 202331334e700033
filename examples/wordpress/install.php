<?php
// Installs WordPress into an empty database, or upgrades its tables.
define('WP_INSTALLING', true);
$_SERVER['HTTP_HOST'] = 'localhost';
require __DIR__ . '/public/wp-load.php';
require ABSPATH . 'wp-admin/includes/upgrade.php';

if (is_blog_installed()) {
    wp_upgrade();
} else {
    wp_install('Opening night', 'admin', 'admin@example.com', true, '', getenv('ADMIN_PASSWORD'));
}
