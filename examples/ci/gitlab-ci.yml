# .gitlab-ci.yml, for a runner that has optd, clang-22, cmake and make.
# OPTD_REMOTE and OPTD_REMOTE_SECRET are masked and protected variables, so only protected branches get them. Whoever
# has both can supply machine code to everyone else.
build:
  script:
    - ci/build.sh
  artifacts:
    paths: [build/program]
