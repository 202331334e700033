"""The shop's database and mail, shared by the web server and the tasks."""
import os
from contextlib import contextmanager

import pymysql


def connect(**options):
    return pymysql.connect(
        host=os.environ["DB_HOST"], port=int(os.environ["DB_PORT"]), database=os.environ["DB_NAME"],
        user=os.environ["DB_USER"], password=os.environ["DB_PASSWORD"], charset="utf8mb4",
        cursorclass=pymysql.cursors.DictCursor, ssl_disabled=True, **options)


@contextmanager
def transaction():
    with connect() as connection, connection.cursor() as db:
        yield db
        connection.commit()


def enqueue(db, kind, subject):
    """Jobs go on this node's own queue, because an upload's file is on this node's disk."""
    db.execute("INSERT INTO jobs (queue, kind, subject) VALUES (%s, %s, %s)", (os.environ["QUEUE"], kind, subject))


def dollars(cents):
    return f"${cents / 100:,.2f}"
