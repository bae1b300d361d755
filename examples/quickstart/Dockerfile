# The context is a directory with the trainer, built for Linux; see demo.sh.
FROM scratch
COPY quickstart /usr/local/bin/quickstart
ENTRYPOINT ["/usr/local/bin/quickstart"]
