<?php
define('MW_CONFIG_FILE', __DIR__ . '/../LocalSettings.php');
require '/usr/share/mediawiki/load.php';
