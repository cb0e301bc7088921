FROM python:3.13-slim AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY requirements/run.txt requirements/
RUN python -m venv /opt/lingloom
RUN /opt/lingloom/bin/pip install --no-deps --requirement requirements/run.txt
COPY pyproject.toml README.md LICENSE ./
COPY src src
RUN /opt/lingloom/bin/pip install --no-deps .

FROM python:3.13-slim
# The runner of local models links to libgomp.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --user-group --home-dir /data --no-create-home lingloom \
    && install --directory --owner lingloom --group lingloom --mode 700 /data
COPY --from=build /opt/lingloom /opt/lingloom
ENV PATH=/opt/lingloom/bin:$PATH HOME=/data LINGLOOM_HOME=/data PYTHONUNBUFFERED=1
USER 10001:10001
# Lingloom writes only to /data and /tmp, so the rest can be read-only.
VOLUME /data
WORKDIR /data
EXPOSE 8123
ENTRYPOINT ["lingloom"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8123"]
