# Django from Debian's packages. Before the first `primetime up`:
#   echo "SECRET_KEY=$(openssl rand -hex 32)" > .env
name: guestbook
domain: guestbook.example   # Django answers to this name only, so the health check must use it
app:
  runtime: gunicorn
  packages: [python3-django, python3-mysqldb]
  build: python3 manage.py collectstatic --no-input
  migrate: python3 manage.py migrate --no-input
  public: public
  secrets: .env
web: {nodes: 2}
