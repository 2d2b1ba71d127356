- id: remodeler-check
  name: remodeler check
  description: Check each changed registry against its lock, and each changed lock's registry.
  language: python
  # A registry may have any name, and no pattern can see the lock beside it, so `check` chooses.
  entry: remodeler check --only-registries
  files: \.(ya?ml|json)$
  # One process, so that a registry that changed with its lock is checked once.
  require_serial: true
  # A registry with no lock passes, and the note that says so must still be seen.
  verbose: true

- id: remodeler-diff
  name: remodeler diff
  description: Refuse a commit that changes a boundary so that its callers would break.
  language: python
  entry: remodeler diff --against HEAD
  # pre-commit passes no deleted file, and a deleted registry breaks its callers too.
  pass_filenames: false
  always_run: true
  # A compatible change passes, and is still worth seeing.
  verbose: true
