FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY app app
COPY engines engines
COPY migrations migrations
RUN python -m venv /opt/askless \
    && /opt/askless/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home askless && install -d -o askless -m 700 /data
COPY --from=build /opt/askless /opt/askless
ENV PATH=/opt/askless/bin:$PATH ASKLESS_DATA_DIR=/data
USER 10001
# Commands such as `askless backup FILE` write to the working directory.
WORKDIR /home/askless
VOLUME /data
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/readyz')"]
CMD ["askless", "serve", "--host", "0.0.0.0"]
