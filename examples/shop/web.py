"""The sample shop's web server. It knows nothing of Primetime beyond a few environment variables."""
import functools
import hmac
import os
import re
import secrets
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from string import Template
from urllib.parse import parse_qs, urlsplit

from store import dollars, enqueue, transaction

with open("page.html", encoding="utf-8") as file:
    PAGE = Template(file.read())

MAX_BODY = 20 << 20


@functools.cache
def cookie_key():
    with transaction() as db:
        db.execute("SELECT value FROM settings WHERE name = 'cookie_key'")
        return db.fetchone()["value"].encode()


def signed(email):
    """The session lives in the cookie, so any node can serve any visitor and a visit writes no row."""
    return email.encode().hex() + "." + hmac.new(cookie_key(), email.encode(), "sha256").hexdigest()


class Shop(BaseHTTPRequestHandler):
    wbufsize = -1  # one write for each answer, so a health check cannot hang up between its head and its body

    def log_request(self, *_):
        pass

    def route(self):
        method = "GET" if self.command == "HEAD" else self.command
        length = int(self.headers.get("Content-Length") or 0)
        if length > MAX_BODY:
            return self.notice(413, "That is too large", "Photos can be up to 20 MB.")
        self.body = self.rfile.read(length)
        action = {
            ("GET", "/"): self.home, ("GET", "/up"): self.up, ("GET", "/account"): self.account,
            ("POST", "/login"): self.login, ("POST", "/logout"): self.logout,
            ("POST", "/checkout"): self.checkout, ("POST", "/upload"): self.upload,
        }.get((method, urlsplit(self.path).path), self.missing)
        action()

    do_GET = do_HEAD = do_POST = route

    @functools.cached_property
    def visitor(self):
        cookie = re.search(r"\bsession=(((?:[0-9a-f]{2})+)\.[0-9a-f]+)", self.headers.get("Cookie", ""))
        email = cookie and bytes.fromhex(cookie[2]).decode(errors="replace")
        return email if email and hmac.compare_digest(cookie[1], signed(email)) else None

    def field(self, name):
        return parse_qs(self.body.decode(errors="replace")).get(name, [""])[0].strip()

    def reply(self, status, body="", **headers):
        self.send_response(status)
        headers |= {"Content_Type": "text/html; charset=utf-8", "Content_Length": len(body.encode()), "X_Served_By": os.environ["QUEUE"]}
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body.encode())

    def page(self, main, status=200):
        self.reply(status, PAGE.substitute(
            main=main, account=escape(self.visitor or "Sign in"), node=os.environ["QUEUE"], release=escape(os.environ["RELEASE"])))

    def notice(self, status, title, text):
        self.page(f'<section class="panel"><h1>{title}</h1><p>{text}</p><p><a href="/">Back to the shop</a></p></section>', status)

    def missing(self):
        self.notice(404, "Nothing here", "That page does not exist.")

    def up(self):
        self.reply(200, "ok")

    def home(self):
        with transaction() as db:
            db.execute("SELECT * FROM products ORDER BY id")
            cards = "".join(f"""
                <article><img src="/product-{p['id']}.svg" alt="" width="240" height="160">
                <h2>{escape(p['name'])}</h2><p>{escape(p['blurb'])}</p>
                <form method="post" action="/checkout"><input type="hidden" name="product" value="{p['id']}">
                <span><b>{dollars(p['cents'])}</b> <small>{p['stock']:,} left</small></span>
                <button{'' if p['stock'] else ' disabled'}>{'Buy' if p['stock'] else 'Sold out'}</button></form></article>""" for p in db.fetchall())
        self.page(f'<section class="hero"><small>As seen on TV tonight</small><h1>Three small wonders,<br>while they last.</h1></section><section class="grid">{cards}</section>')

    def account(self):
        if not self.visitor:
            return self.page("""<section class="panel"><h1>Sign in</h1><p>Any address will do: this shop sells nothing.</p>
                <form method="post" action="/login"><input type="email" name="email" aria-label="Email" placeholder="you@example.com" required>
                <button>Sign in</button></form></section>""")
        with transaction() as db:
            db.execute("SELECT o.id, name FROM orders o JOIN products p ON p.id = product_id WHERE email = %s ORDER BY o.id DESC LIMIT 20", (self.visitor,))
            orders = "".join(f"<li>#{order['id']} {escape(order['name'])}" for order in db.fetchall())
            db.execute("SELECT * FROM photos WHERE email = %s ORDER BY id DESC LIMIT 20", (self.visitor,))
            photos = "".join(f"<li>Photo {p['id']}: " + (f"{p['bytes']:,} bytes, processed on {p['processed_on']}" if p["processed_on"] else "waiting for a worker")
                             for p in db.fetchall())
        self.page(f"""<section class="panel"><h1>Your orders</h1><ul>{orders or '<li>None yet. <a href="/">Have a look round.</a>'}</ul>
            <h2>Show us yours</h2><ul>{photos}</ul><form method="post" action="/upload" enctype="multipart/form-data">
            <input type="file" name="photo" aria-label="Photo" required><button>Upload</button></form>
            <form method="post" action="/logout"><button class="quiet">Sign out</button></form></section>""")

    def login(self):
        email = self.field("email")
        if not re.fullmatch(r"[\w.+-]{1,64}@[\w.-]{1,180}", email, re.ASCII):
            return self.notice(400, "That is not an address", "Try one like you@example.com.")
        self.reply(303, Location="/", Set_Cookie=f"session={signed(email)}; Path=/; HttpOnly; SameSite=Lax")

    def logout(self):
        self.reply(303, Location="/", Set_Cookie="session=; Path=/; Max-Age=0")

    def checkout(self):
        if not self.visitor:
            return self.reply(303, Location="/account")
        with transaction() as db:
            in_stock = db.execute("UPDATE products SET stock = stock - 1 WHERE id = %s AND stock > 0", (self.field("product"),))
            if in_stock:
                db.execute("INSERT INTO orders (email, product_id) VALUES (%s, %s)", (self.visitor, self.field("product")))
                order = db.lastrowid
                enqueue(db, "receipt", order)
        if in_stock:
            self.notice(200, f"Order #{order} is yours", "A worker is mailing your receipt.")
        else:
            self.notice(409, "Sold out", "Someone was quicker.")

    def upload(self):
        from email import message_from_bytes

        if not self.visitor:
            return self.reply(303, Location="/account")
        form = message_from_bytes(f"Content-Type: {self.headers.get('Content-Type')}\r\n\r\n".encode() + self.body)
        photo = next((part.get_payload(decode=True) for part in form.walk() if part.get_filename()), None)
        if not photo:
            return self.notice(400, "No photo arrived", "Choose a file first.")
        name = secrets.token_hex(16)
        with open(f"incoming/{name}", "wb") as file:
            file.write(photo)
            file.flush()
            os.fsync(file.fileno())
        with transaction() as db:
            db.execute("INSERT INTO photos (email, file) VALUES (%s, %s)", (self.visitor, name))
            enqueue(db, "photo", db.lastrowid)
        self.reply(303, Location="/account")


class Server(ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    Server(("127.0.0.1", int(os.environ["PORT"])), Shop).serve_forever(poll_interval=60)  # a signal ends it
