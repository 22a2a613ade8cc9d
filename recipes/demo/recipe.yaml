# The job of `make demo`: modernise log calls with a planned script, a given script and the sub-agent.
items: {files: shop/*.py}
verify: python3 -m unittest -q
# The embedded model mixes files up if it gets several at once. A larger model can do without this line.
batch: {size: 1}
steps:
  # This step has no script, so the planner decides how to do it.
  - name: rename
    task: Replace log.warn( with log.warning( and change nothing else.
    examples:
      - before: |
          log.warn(
              f"found {count} users"
          )
        after: |
          log.warning(
              f"found {count} users"
          )
    check: "! grep -n 'log.warn(' {path} && grep -q 'log.warning(' {path}"

  # The embedded model is too small to write a script that knows when to defer, so this step brings its own.
  # A hybrid plan gives the sub-agent the files that the script defers.
  - name: arguments
    task: Replace the f-string in the call of log.warning with a plain string that has %s, and pass the value after it.
    strategy: hybrid
    script: |
      import re

      PLAIN = re.compile(r'log\.warning\(f"([^"{}%]*)\{(\w+)\}([^"{}%]*)"\)')

      def transform(item):
          text = PLAIN.sub(r'log.warning("\1%s\3", \2)', item.text)
          if "log.warning(f" in text:
              raise Defer("the f-string holds more than a plain name")
          return text
    examples:
      - before: |
          def greet(users):
              if users:
                  log.warning(f"found {len(users)} users")
              return users
        after: |
          def greet(users):
              if users:
                  log.warning("found %s users", len(users))
              return users
      - before: |
          def arrive(now, due):
              if now > due:
                  log.warning(f"the parcel is {now - due} days late")
              return now
        after: |
          def arrive(now, due):
              if now > due:
                  log.warning("the parcel is %s days late", now - due)
              return now
    check: "! grep -n 'log.warning(f' {path} && grep -q 'log.warning(.*%s' {path}"
