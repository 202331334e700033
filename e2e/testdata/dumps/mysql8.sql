-- MySQL dump 10.13  Distrib 8.0.36, for Linux (x86_64)
--
-- Host: localhost    Database: old_shop

/*!40101 SET @OLD_CHARACTER_SET_CLIENT=@@CHARACTER_SET_CLIENT */;
/*!50503 SET NAMES utf8mb4 */;
/*!40103 SET @OLD_TIME_ZONE=@@TIME_ZONE */;
/*!40103 SET TIME_ZONE='+02:00' */;
/*!40101 SET @OLD_SQL_MODE=@@SQL_MODE, SQL_MODE='NO_AUTO_VALUE_ON_ZERO' */;
SET @MYSQLDUMP_TEMP_LOG_BIN = @@SESSION.SQL_LOG_BIN;
SET @@SESSION.SQL_LOG_BIN= 0;

SET @@GLOBAL.GTID_PURGED=/*!80000 '+'*/ '11111111-2222-3333-4444-555555555555:1-90,
66666666-7777-8888-9999-000000000000:1-7';

CREATE DATABASE /*!32312 IF NOT EXISTS*/ `old_shop` /*!40100 DEFAULT CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_ai_ci */ /*!80016 DEFAULT ENCRYPTION='N' */;
USE `old_shop`;

DROP TABLE IF EXISTS `notes`;
CREATE TABLE `notes` (
  `id` int NOT NULL AUTO_INCREMENT,
  `body` text COLLATE utf8mb4_0900_ai_ci,
  `data` json DEFAULT NULL,
  `picture` blob,
  `price` decimal(8,2) DEFAULT NULL,
  `at` timestamp NULL DEFAULT NULL,
  `twice` int GENERATED ALWAYS AS (length(`body`)) VIRTUAL NOT NULL,
  PRIMARY KEY (`id`),
  KEY `by_start` ((left(`body`,3)))
) ENGINE=InnoDB AUTO_INCREMENT=3 DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;

LOCK TABLES `notes` WRITE;
/*!40000 ALTER TABLE `notes` DISABLE KEYS */;
INSERT INTO `notes` (`id`, `body`, `data`, `picture`, `price`, `at`) VALUES (0,'COLLATE=utf8mb4_0900_ai_ci; DEFINER=`root`@`%` ENGINE=MyISAM /*!80000 x */ -- 🎉 it\'s \\','{\"a\": 1}',_binary 'a\0\Z\n;',1.50,'2027-03-05 17:00:00'),(2,'',NULL,0x00FF,NULL,NULL);
/*!40000 ALTER TABLE `notes` ENABLE KEYS */;
UNLOCK TABLES;
/*!50003 SET @saved_sql_mode       = @@sql_mode */ ;
/*!50003 SET sql_mode              = 'ONLY_FULL_GROUP_BY,STRICT_TRANS_TABLES,NO_ENGINE_SUBSTITUTION' */ ;
DELIMITER ;;
/*!50003 CREATE*/ /*!50017 DEFINER=`root`@`10.0.%`*/ /*!50003 TRIGGER `tidy` BEFORE INSERT ON old_shop.notes FOR EACH ROW BEGIN
  -- it's trimmed; nothing more
  SET NEW.body = TRIM(NEW.body);
END */;;
DELIMITER ;
/*!50003 SET sql_mode              = @saved_sql_mode */ ;

CREATE TABLE `visits` (
  `town` varchar(20) DEFAULT NULL
) ENGINE=MyISAM DEFAULT CHARSET=latin1 ROW_FORMAT=FIXED;
INSERT INTO `visits` VALUES ('Besançon'),('Besançon'),('€');

CREATE TABLE `django_migrations` (`id` bigint NOT NULL, `token` char(32) NOT NULL, PRIMARY KEY (`id`)) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_ai_ci;

DELIMITER ;;
CREATE DEFINER=`root`@`localhost` FUNCTION `shout`(t text) RETURNS text CHARSET utf8mb4
    DETERMINISTIC
RETURN CONCAT(t, ';!') ;;
DELIMITER ;

/*!50001 CREATE ALGORITHM=UNDEFINED */
/*!50013 DEFINER=`root`@`localhost` SQL SECURITY DEFINER */
/*!50001 VIEW `towns` AS select distinct `shout`(`visits`.`town`) AS `town` from `visits` */;
SET @@SESSION.SQL_LOG_BIN = @MYSQLDUMP_TEMP_LOG_BIN;
/*!40103 SET TIME_ZONE=@OLD_TIME_ZONE */;
/*!40101 SET SQL_MODE=@OLD_SQL_MODE */;
/*!40101 SET CHARACTER_SET_CLIENT=@OLD_CHARACTER_SET_CLIENT */;

-- Dump completed on 2027-01-02 10:00:00
