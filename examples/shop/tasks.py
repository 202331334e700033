"""Everything the shop does outside a request: migrations, jobs and the cron report."""
import os
import secrets
import shutil
import signal
import sys
import time

from store import connect, dollars, transaction

SCHEMA = """
CREATE TABLE IF NOT EXISTS settings (name VARCHAR(32) PRIMARY KEY, value VARCHAR(128) NOT NULL);
CREATE TABLE IF NOT EXISTS products (id INT PRIMARY KEY, name VARCHAR(80) NOT NULL, blurb VARCHAR(200) NOT NULL,
    cents INT NOT NULL, stock INT NOT NULL CHECK (stock >= 0));
CREATE TABLE IF NOT EXISTS orders (id BIGINT AUTO_INCREMENT PRIMARY KEY, email VARCHAR(254) NOT NULL,
    product_id INT NOT NULL REFERENCES products (id), placed_at DATETIME NOT NULL DEFAULT NOW(), KEY (email));
CREATE TABLE IF NOT EXISTS photos (id BIGINT AUTO_INCREMENT PRIMARY KEY, email VARCHAR(254) NOT NULL,
    file VARCHAR(64) NOT NULL, bytes INT, processed_on VARCHAR(64), KEY (email));
CREATE TABLE IF NOT EXISTS jobs (id BIGINT AUTO_INCREMENT PRIMARY KEY, queue VARCHAR(64) NOT NULL,
    kind VARCHAR(16) NOT NULL, subject BIGINT NOT NULL, due_at DATETIME NOT NULL DEFAULT NOW(), KEY (queue, due_at))
"""

PRODUCTS = [
    (1, "The Everlasting Kettle", "Boils in ninety seconds and whistles in tune.", 4900, 5000),
    (2, "Pocket Lighthouse", "Two thousand lumens, and it fits beside your keys.", 2900, 5000),
    (3, "Unspillable Mug", "Knock it over. Go on. We will wait.", 1800, 25),
]


def migrate():
    with transaction() as db:
        for statement in SCHEMA.split(";"):
            # On Galera even a CREATE that finds its table there can fail a checkout that commits beside it.
            if not db.execute("SHOW TABLES LIKE %s", (statement.split()[5],)):
                db.execute(statement)
        db.executemany("INSERT IGNORE INTO products VALUES (%s, %s, %s, %s, %s)", PRODUCTS)
        db.execute("INSERT IGNORE INTO settings VALUES ('cookie_key', %s)", (secrets.token_hex(32),))


def send_receipt(db, order_id):
    import smtplib
    from email.message import EmailMessage

    db.execute("SELECT email, name, cents FROM orders JOIN products p ON p.id = product_id WHERE orders.id = %s", (order_id,))
    order = db.fetchone()
    mail = EmailMessage()
    mail["From"], mail["To"], mail["Subject"] = "shop@example.com", order["email"], f"Your order #{order_id}"
    mail.set_content(f"Thank you! {order['name']} ({dollars(order['cents'])}) is on its way.")
    with smtplib.SMTP("localhost", local_hostname="localhost") as relay:
        relay.send_message(mail)


def process_photo(db, photo_id):
    db.execute("SELECT file FROM photos WHERE id = %s", (photo_id,))
    name = db.fetchone()["file"]
    if not os.path.exists(f"uploads/{name}"):  # an earlier try may have got this far
        shutil.move(f"incoming/{name}", f"uploads/{name}")
    db.execute("UPDATE photos SET bytes = %s, processed_on = %s WHERE id = %s",
               (os.path.getsize(f"uploads/{name}"), os.environ["QUEUE"], photo_id))


def work_one(queue):
    with transaction() as db:
        db.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")  # no gap locks to hold up a checkout
        db.execute("SELECT * FROM jobs WHERE queue = %s AND due_at <= NOW() ORDER BY due_at LIMIT 1 FOR UPDATE", (queue,))
        if not (job := db.fetchone()):
            return False
        try:
            {"receipt": send_receipt, "photo": process_photo}[job["kind"]](db, job["subject"])
            db.execute("DELETE FROM jobs WHERE id = %s", (job["id"],))
        except Exception as error:
            print(f"job {job['id']} failed, and runs again in a minute: {error!r}", flush=True)
            db.execute("UPDATE jobs SET due_at = NOW() + INTERVAL 1 MINUTE WHERE id = %s", (job["id"],))
        return True


def work(queue):
    """SIGTERM is held back while a job runs, so that the job always finishes."""
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    pause, lookout = 0, None
    while not signal.sigtimedwait({signal.SIGTERM}, pause):
        try:
            lookout = lookout or connect(autocommit=True).cursor()  # kept, so that an idle worker costs next to nothing
            due = lookout.execute("SELECT 1 FROM jobs WHERE queue = %s AND due_at <= NOW() LIMIT 1", (queue,))
            pause = 0 if due and work_one(queue) else 1
        except Exception as error:
            print(f"the database is away: {error!r}", flush=True)
            pause, lookout = 1, None


def count(queue):
    with transaction() as db:
        db.execute("SELECT COUNT(*) AS due FROM jobs WHERE queue = %s AND due_at <= NOW()", (queue,))
        print(db.fetchone()["due"])


def move(source, target):
    with transaction() as db:
        db.execute("UPDATE jobs SET queue = %s WHERE queue = %s", (target, source))


def report():
    """Whatever a cron job prints is mailed to mail.reports_to."""
    with transaction() as db:
        db.execute("SELECT name, stock, cents, (SELECT COUNT(*) FROM orders WHERE product_id = p.id) AS sold FROM products p")
        print(f"Sales at {time.strftime('%H:%M')} UTC")
        for product in db.fetchall():
            print(f"{product['name']}: {product['sold']} sold for {dollars(product['sold'] * product['cents'])}, {product['stock']} left")


if __name__ == "__main__":
    {task.__name__: task for task in (migrate, work, count, move, report)}[sys.argv[1]](*sys.argv[2:])
