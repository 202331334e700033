name: shop
app:
  packages: [python3, python3-pymysql]
  migrate: python3 tasks.py migrate
  web: python3 web.py
  worker: python3 tasks.py work $QUEUE
  pending_jobs: python3 tasks.py count $QUEUE
  move_jobs: python3 tasks.py move $FROM $TO
  health: /up
  public: public
  shared: [uploads]     # finished photos
  scratch: [incoming]   # photos that wait for this node's worker
cache:
  pages: ["/"]
  ttl: 2s
cron:
  - {name: sales-report, schedule: "* * * * *", run: python3 tasks.py report}
mail: {from: shop@example.com, reports_to: ops@example.com}
rehearsal:
  audience: 15000
  within: 5m
  journeys:
    - {name: browse, weight: 9, steps: [{get: /}]}
    - name: buy
      steps:
        - get: /account
        - {submit: /login, fields: {email: "visitor-{n}@example.com"}}
        - {submit: /checkout, expect: is yours, status: 409}
