ARG BASE
FROM $BASE
RUN mkdir -p /etc/postgresql-common /usr/share/man/man1 /usr/share/man/man7 \
 && echo 'create_main_cluster = false' > /etc/postgresql-common/createcluster.conf \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
      -o Dpkg::Options::=--force-confold postgresql python3-flask python3-psycopg2 python3-dotenv \
 && install -d -o postgres -g postgres -m 1777 /var/lib/postgresql/data \
 && rm -rf /var/lib/apt/lists/*
COPY start-postgres.sh /usr/local/bin/
ENV PGDATA=/var/lib/postgresql/data
VOLUME /var/lib/postgresql/data
EXPOSE 5432
ENTRYPOINT ["sh", "/usr/local/bin/start-postgres.sh"]
CMD ["postgres"]
