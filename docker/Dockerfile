# From the repository's root: docker build -f docker/Dockerfile -t hedgerow .
FROM node:26-slim AS build
WORKDIR /src
COPY . .
# The bundle holds every library but the native add-ons, so the rest are pruned.
RUN npm ci --ignore-scripts --no-audit --no-fund --no-update-notifier \
 && node scripts/build.mjs \
 && npm pkg delete workspaces devDependencies \
 && npm prune --ignore-scripts --no-audit --no-fund --no-update-notifier \
 && rm -r dist/types

FROM node:26-slim
COPY --from=build /src/LICENSE /src/package.json /opt/hedgerow/
COPY --from=build /src/node_modules /opt/hedgerow/node_modules
COPY --from=build /src/dist /opt/hedgerow/dist
RUN ln -s /opt/hedgerow/dist/hedgerow.js /usr/local/bin/hedgerow \
 && install -d -o 1000 -g 1000 /var/lib/hedgerow
# By number, so that Kubernetes can verify runAsNonRoot.
USER 1000:1000
WORKDIR /var/lib/hedgerow
EXPOSE 9192-9224 9464 9465
ENTRYPOINT ["hedgerow"]
CMD ["--help"]
