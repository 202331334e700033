from os import environ
from pathlib import Path

# The build has neither secrets nor a database, so every variable has a default.
SECRET_KEY = environ.get("SECRET_KEY", "")
DATABASES = {"default": {
    "ENGINE": "django.db.backends.mysql", "OPTIONS": {"charset": "utf8mb4"},
    **{key: environ.get(f"DB_{key}", "") for key in ("HOST", "PORT", "NAME", "USER", "PASSWORD")},
}}

ALLOWED_HOSTS = ["guestbook.example", "127.0.0.1"]
SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
INSTALLED_APPS = ["django.contrib.staticfiles", "guestbook"]
MIDDLEWARE = ["django.middleware.common.CommonMiddleware", "django.middleware.csrf.CsrfViewMiddleware"]
ROOT_URLCONF = "guestbook.urls"
TEMPLATES = [{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
USE_TZ = True
LOGGING = {"version": 1, "handlers": {"console": {"class": "logging.StreamHandler"}}, "root": {"handlers": ["console"]}}

STATIC_URL = "/static/"
STATIC_ROOT = Path(__file__).resolve().parent.parent / "public" / "static"
STORAGES = {"staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.ManifestStaticFilesStorage"}}
