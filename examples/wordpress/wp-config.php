<?php
foreach (['DB_HOST', 'DB_NAME', 'DB_USER', 'DB_PASSWORD'] as $name) {
    define($name, getenv($name));
}
define('DB_CHARSET', 'utf8mb4');
$table_prefix = 'wp_';

// Every node must sign cookies alike.
foreach (['AUTH', 'SECURE_AUTH', 'LOGGED_IN', 'NONCE'] as $use) {
    define("{$use}_KEY", hash_hmac('sha256', "$use key", getenv('SALT')));
    define("{$use}_SALT", hash_hmac('sha256', "$use salt", getenv('SALT')));
}

// A local fleet's address is not known in advance. On a public site, write yours here instead.
define('WP_HOME', (empty($_SERVER['HTTPS']) ? 'http://' : 'https://') . ($_SERVER['HTTP_HOST'] ?? 'localhost'));
define('WP_SITEURL', WP_HOME);

// Code changes by `primetime deploy`, never on one node; and the cron leader runs WordPress's cron.
define('DISALLOW_FILE_MODS', true);
define('DISABLE_WP_CRON', true);

defined('ABSPATH') || define('ABSPATH', __DIR__ . '/');
require_once ABSPATH . 'wp-settings.php';
