"""An app that shows the tests what the fleet did to it."""
import json
import os
import signal
import socket
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

NODE = socket.gethostname()
EDITION = open("edition").read().strip()


def sql(*statements, at="DATABASE_URL"):
    import pymysql

    url = urlsplit(os.environ[at])
    with pymysql.connect(host=url.hostname, port=url.port, user=url.username, password=url.password, database=url.path[1:],
                         ssl_disabled=True) as db, db.cursor() as cursor:
        for statement, *args in statements:
            cursor.execute(statement, args or None)
        db.commit()
        return cursor.fetchall()


def ask(variable, question):
    """Puts a question to the database, Redis or each memcached that a variable names."""
    if variable.startswith("DATABASE"):
        return "\n".join(" ".join(map(str, row)) for row in sql((question,), at=variable))
    answers = []
    for address in os.environ[variable].split(","):
        url = urlsplit(address if "//" in address else "//" + address)
        login = f"AUTH {url.username} {url.password}\r\n" if url.password else ""
        with socket.create_connection((url.hostname, url.port)) as server:
            server.sendall(f"{login}{question}\r\nquit\r\n".encode())
            answers += server.makefile().read().split()
    return " ".join(answers)


def note(kind, detail):
    return ("INSERT INTO events (kind, detail, node, edition) VALUES (%s, %s, %s, %s)", kind, detail, NODE, EDITION)


def enqueue(kind, subject, delay=0):
    return ("INSERT INTO jobs (queue, kind, subject, due) VALUES (%s, %s, %s, NOW() + INTERVAL %s SECOND)", os.environ["QUEUE"], kind, subject, delay)


def environment():
    return json.dumps({name.decode(): value.hex() for name, value in os.environb.items() if name.startswith(b"PROBE_")}, sort_keys=True)


def migrate():
    if "bad-migration" in EDITION:
        sys.exit("the migration is broken")
    tables = {
        "events": "id SERIAL PRIMARY KEY, kind VARCHAR(20), detail TEXT, node VARCHAR(64), edition VARCHAR(64)",
        "jobs": "id SERIAL PRIMARY KEY, queue VARCHAR(64), kind VARCHAR(20), subject VARCHAR(200), due DATETIME",
        "stock": "id INT PRIMARY KEY, remaining INT",
        "sales": "id INT PRIMARY KEY, server VARCHAR(64), at DATETIME(6)",
    }
    present = sql(("SHOW TABLES",))  # on Galera, even IF NOT EXISTS can fail a write that commits beside it
    sql(*((f"CREATE TABLE {name} ({columns})",) for name, columns in tables.items() if (name,) not in present),
        ("INSERT IGNORE INTO stock VALUES (1, 100000)",), note("migrated", ""))


def perform(kind, subject):
    if kind == "mail":
        import smtplib

        with smtplib.SMTP("localhost", local_hostname="localhost") as relay:
            relay.sendmail("shop@example.com", "buyer@example.com", f"Subject: order {subject}\r\n\r\nThanks.\r\n")
    elif kind == "upload" and not os.path.exists(f"uploads/{subject}"):
        os.rename(f"incoming/{subject}", f"uploads/{subject}")
    elif kind == "sleep":
        time.sleep(float(subject))
    return environment() if kind == "environment" else subject


def work(queue):
    if EDITION == "bad-worker":
        sys.exit("the worker is on strike")
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    pause = 0
    while not signal.sigtimedwait({signal.SIGTERM}, pause):
        pause = 1
        try:
            for job, kind, subject in sql(("SELECT id, kind, subject FROM jobs WHERE queue = %s AND due <= NOW() ORDER BY id LIMIT 1", queue)):
                sql(note("did-" + kind, perform(kind, subject)), ("DELETE FROM jobs WHERE id = %s", job))
                pause = 0
        except Exception as error:
            print(repr(error), flush=True)


def count(queue):
    print("a warning, as frameworks print them")
    print(sql(("SELECT COUNT(*) FROM jobs WHERE queue = %s AND due <= NOW()", queue))[0][0])


def move(source, target):
    sql(("UPDATE jobs SET queue = %s WHERE queue = %s", target, source))


def tick(seconds="0"):
    minute = str(int(time.time()) // 60)
    sql(note("tick", minute), note("cron-environment", environment()))
    time.sleep(float(seconds))
    sql(note("tick-ended", minute))


class Probe(BaseHTTPRequestHandler):
    def log_request(self, *_):
        pass

    def answer(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        status, text, headers = 200, f"{NODE} {EDITION}", {}
        if url.path == "/up":
            # As strict as Django with ALLOWED_HOSTS and SECURE_SSL_REDIRECT.
            if os.environ.get("ONLY_HOST", self.headers["Host"]) != self.headers["Host"]:
                status, text = 400, "DisallowedHost"
            elif self.headers["X-Forwarded-Proto"] != "https":
                status, text = 403, "not HTTPS"
            elif "sick" in EDITION or os.path.exists("/tmp/sick"):
                status, text = 500, "the cellar is flooded"
        elif query.get("only", NODE) != NODE:
            pass
        elif EDITION in ("errors", f"errors-on-{NODE}"):
            print("the checkout is on fire", file=sys.stderr, flush=True)
            status = 500
        elif EDITION == "hangs" and url.path == "/":
            time.sleep(4.3)
        elif url.path == "/slow":
            time.sleep(float(query["seconds"]))
        elif url.path == "/order":
            sql(note("order", query["id"]), enqueue("mail", query["id"]))
        elif url.path == "/buy":
            sql(("UPDATE stock SET remaining = remaining - 1",))
        elif url.path == "/sell":
            text += " " + sql(("UPDATE stock SET remaining = remaining - 1",), ("INSERT INTO sales VALUES (%s, @@hostname, SYSDATE(6))", query["id"]), ("SELECT @@hostname",))[0][0]
        elif url.path == "/ask":
            try:
                text = ask(query["variable"], body.decode())
            except Exception as error:
                text = repr(error)
        elif url.path == "/upload":
            with open(f"incoming/{query['id']}", "wb") as file:
                file.write(body)
            sql(enqueue("upload", query["id"], int(query.get("delay", 0))))
        elif url.path == "/job":
            sql(enqueue(query["kind"], query.get("subject", ""), int(query.get("delay", 0))))
        elif url.path == "/reach":
            os.system("echo 'Subject: by sendmail' | /usr/sbin/sendmail buyer@example.com")
            try:
                socket.create_connection((query["host"], int(query["port"])), 2).close()
                text = "reached"
            except OSError:
                text = "blocked"
        elif url.path == "/environment":
            text = environment()
        elif url.path == "/headers":
            text = json.dumps({name.lower(): value for name, value in self.headers.items()})
        elif url.path == "/page":
            text = f"{EDITION} {time.time_ns()} {self.headers['Cookie']} /style-{EDITION}.css"
            if "login" in query:
                headers["Set-Cookie"] = f"session={time.time_ns()}"
        elif url.path.startswith("/cached/") or url.path == "/drawn.png":
            # It says who asked, which is what a cache must never pass on.
            with open("/tmp/rendered", "a") as log:
                print(self.path, file=log)
            time.sleep(float(query.get("seconds", 0)))
            text = f"{NODE} {time.time_ns()} {self.path} {self.headers['Cookie']} {self.headers['Authorization']} {self.headers['X-Forwarded-Proto']}"
            headers["Content-Type"] = "text/html"
            if "vary" in query:
                headers["Vary"], text = query["vary"], f"{text} {self.headers[query['vary']]}"
            if "control" in query:
                headers["Cache-Control"] = query["control"]
            if "token" in query:
                headers["Set-Cookie"] = f"token={self.headers['X-Visitor']}"
            if os.path.exists("/tmp/failing"):
                status = 500
            text += " " + "." * int(query.get("pad", 0))
        elif "checkout" in url.path:
            headers["X-Reached"] = time.time_ns()
            text = f"{NODE} {self.command} {body.decode()} {self.headers['X-Forwarded-For']} {self.headers['X-Forwarded-Proto']}"
        elif url.path != "/":
            status = 404
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(text.encode()), "X-Node": NODE, "X-Port": os.environ["PORT"]}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    do_GET = do_POST = answer


def serve(threads="many"):
    if "crash" in EDITION:
        sys.exit(f"cannot boot with {os.environ.get('PROBE_KEY')}")
    if "deaf" in EDITION:
        time.sleep(3600)
    server = ThreadingHTTPServer if threads == "many" else HTTPServer
    server.request_queue_size = 128
    server(("127.0.0.1", int(os.environ["PORT"])), Probe).serve_forever()


{task.__name__: task for task in (migrate, work, count, move, tick, serve)}[sys.argv[1]](*sys.argv[2:])
