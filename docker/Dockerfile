FROM mambaorg/micromamba:2.0.5-debian12-slim

USER root
# Debian drops superseded versions from its archive, so these cannot be pinned.
RUN apt-get update \
    && apt-get install -y --no-install-recommends xvfb libgl1 libgl1-mesa-dri libglu1-mesa libxcursor1 libxrandr2 \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o "$MAMBA_USER" /build /results /app
USER $MAMBA_USER

RUN micromamba install -y -n base --override-channels -c conda-forge \
        python=3.10.12 pytorch-cpu=2.8.0 numpy=1.23.5 setuptools=79.0.1 pip \
    && micromamba clean --all --yes
ENV PATH=/opt/conda/bin:$PATH PYTHONUNBUFFERED=1 HOME=/tmp

WORKDIR /app
COPY --chown=$MAMBA_USER . .
RUN pip install --no-cache-dir -c docker/constraints.txt . && mlagents-transfer doctor

ENTRYPOINT ["/app/docker/entrypoint.sh"]
CMD ["config/ppo_transfer/3DBall.yaml"]
