<?php
$wgSitename = 'Opening Night';
// On a public site, write yours here instead. detectServer() would lose a local fleet's port.
$wgServer = WebRequest::detectProtocol() . '://' . ($_SERVER['HTTP_HOST'] ?? 'localhost');
$wgScriptPath = '';
$wgArticlePath = '/wiki/$1';
$wgMainPageIsDomainRoot = true;
// The waiting room goes by path, so the form has paths of its own.
$wgActionPaths = ['edit' => '/request/$1', 'submit' => '/request-sent/$1'];
$wgLogos = ['icon' => '/resources/assets/mediawiki.png'];
wfLoadSkin('Vector');

$wgDBserver = getenv('DB_HOST') . ':' . getenv('DB_PORT');
$wgDBname = getenv('DB_NAME');
$wgDBuser = getenv('DB_USER');
$wgDBpassword = getenv('DB_PASSWORD');
$wgSecretKey = getenv('SECRET_KEY');

// Nothing may live on one node alone.
$wgMainCacheType = $wgParserCacheType = CACHE_MEMCACHED;
$wgMemCachedServers = explode(',', getenv('MEMCACHE_SERVERS'));
// Every update empties CACHE_DB's table, so a hotfix would sign everyone out.
$wgObjectCaches['sessions'] = ['class' => SqlBagOStuff::class, 'tableName' => 'sessions'];
$wgSessionCacheType = 'sessions';

// By default every page asks the database for some 150 messages, one by one, which `primetime check` calls a no-go.
$wgCacheDirectory = sys_get_temp_dir() . '/wiki-' . getenv('RELEASE');
$wgLocalisationCacheConf['store'] = 'array';

$wgJobRunRate = 0; // cron runs them
$wgGroupPermissions['*']['noratelimit'] = true; // the waiting room sets the pace
$wgPingback = false;
