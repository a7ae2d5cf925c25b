// EHRs on loopback ports: Medplum's FHIR router, oidc-provider, and the SMART layer between them.
// Reads one JSON command per line, and writes its result as one line to the descriptor in argv.
import { generateKeyPairSync, randomUUID, sign } from "node:crypto";
import { once } from "node:events";
import { writeSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import * as core from "@medplum/core";
import { readJson } from "@medplum/definitions";
import { FhirRouter, MemoryRepository, makeSimpleRequest } from "@medplum/fhir-router";
import Provider from "oidc-provider";

const TEST_TOKEN = "test"; // lets a test read and write, whatever faults are set
const TYPES = ["Observation", "QuestionnaireResponse"];
const SYSTEM_SCOPES = TYPES.flatMap((type) => ["cus", "read", "write"].map((each) => `system/${type}.${each}`));
const LAUNCH_SCOPES = ["openid", "fhirUser", "profile", "email", "groups", "launch", "patient/Patient.r", "patient/Patient.read"];
const CLAIMS_BY_SCOPE = {
  openid: ["sub"],
  fhirUser: ["fhirUser"],
  profile: ["name", "preferred_username"],
  email: ["email", "email_verified"],
  groups: ["groups"],
};
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const SIGNING_KEY = { ...privateKey.export({ format: "jwk" }), kid: "ehr" };

core.indexStructureDefinitionBundle(readJson("fhir/r4/profiles-types.json"));
core.indexStructureDefinitionBundle(readJson("fhir/r4/profiles-resources.json"));
core.indexSearchParameterBundle(readJson("fhir/r4/search-parameters.json"));

class Ehr {
  repository = new MemoryRepository();
  router = new FhirRouter();
  faults = {};
  requests = [];
  launches = new Map();
  launchesByGrant = new Map();

  async listen({ tls }) {
    const handle = (request, response) =>
      this.handleRequest(request, response).catch((error) => {
        console.error(error);
        sendJson(response, 500, {});
      });
    this.server = (tls ? https.createServer(tls, handle) : http.createServer(handle)).listen(0, "127.0.0.1");
    await once(this.server, "listening");
    this.origin = `${tls ? "https" : "http"}://127.0.0.1:${this.server.address().port}`;
    return this.origin;
  }

  // `client` is OAuth client metadata. Registering again replaces it.
  registerClient({ client, uses_userinfo }) {
    const grants = ["client_credentials", ...(client.redirect_uris.length ? ["authorization_code"] : [])];
    this.provider = new Provider(`${this.origin}/auth`, {
      clients: [{
        grant_types: grants,
        response_types: client.redirect_uris.length ? ["code"] : [],
        token_endpoint_auth_method: "private_key_jwt",
        ...client,
      }],
      jwks: { keys: [SIGNING_KEY] },
      cookies: { keys: ["test"] },
      scopes: [...SYSTEM_SCOPES, ...LAUNCH_SCOPES],
      claims: CLAIMS_BY_SCOPE,
      conformIdTokenClaims: uses_userinfo ?? false,
      expiresWithSession: () => false,
      // Each launch has a context of its own, so none reuses an earlier grant.
      loadExistingGrant: ({ oidc }) => oidc.result?.consent && oidc.provider.Grant.find(oidc.result.consent.grantId),
      enabledJWA: { clientAuthSigningAlgValues: ["RS384", "ES384"] },
      extraParams: ["aud", "launch"],
      pkce: { required: () => true },
      features: { clientCredentials: { enabled: true }, devInteractions: { enabled: false } },
      interactions: { url: (_, interaction) => `/interaction/${interaction.uid}` },
      findAccount: (_, sub) => ({
        accountId: sub,
        claims: () => [...this.launches.values()].findLast((each) => each.claims.sub === sub).claims,
      }),
    });
    this.provider.use(async (context, next) => {
      await next();
      const launch = this.launchesByGrant.get(context.oidc?.entities.AuthorizationCode?.grantId);
      if (launch && context.oidc.route === "token" && context.status === 200) {
        context.body = { ...context.body, ...launch.context };
        if (this.faults.id_token) context.body.id_token = alterToken(context.body.id_token, this.faults.id_token);
      }
    });
    this.handleAuthRequest = this.provider.callback();
  }

  createLaunch({ claims, context }) {
    const id = randomUUID();
    this.launches.set(id, { claims, context });
    return id;
  }

  // Single sign-on sends no `launch`.
  setUser({ claims }) {
    this.launches.delete(undefined);
    this.launches.set(undefined, { claims });
  }

  setFaults({ faults }) {
    this.faults = faults;
  }

  takeRequests() {
    return this.requests.splice(0);
  }

  close() {
    this.server.close();
    this.server.closeAllConnections();
  }

  async handleRequest(request, response) {
    if (request.headers.authorization === `Bearer ${TEST_TOKEN}`) return this.serveResource(request, response, {});
    if (this.faults.is_down) return request.socket.destroy();
    this.requests.push(`${request.method} ${request.url.split("?")[0]}`);
    if (request.url.startsWith("/auth/")) {
      request.originalUrl = request.url;
      request.url = request.url.slice("/auth".length);
      return this.handleAuthRequest(request, response);
    }
    if (request.url.startsWith("/chart?")) return sendChart(request, response);
    if (request.url.startsWith("/interaction/")) return this.approveLaunch(request, response);
    if (request.url === "/fhir/.well-known/smart-configuration") return sendJson(response, 200, this.describe());
    if (!(await this.isAuthorized(request))) return sendJson(response, 401, core.unauthorized);
    return this.serveResource(request, response, this.faults);
  }

  describe() {
    const issuer = `${this.origin}/auth`;
    return {
      issuer,
      authorization_endpoint: `${issuer}/auth`,
      token_endpoint: `${issuer}/token`,
      jwks_uri: `${issuer}/jwks`,
      code_challenge_methods_supported: ["S256"],
      capabilities: ["launch-ehr", "client-confidential-asymmetric", "sso-openid-connect", "permission-v2"],
      ...this.faults.configuration,
    };
  }

  // The clinician is already signed in to the chart, so the launch needs no page.
  async approveLaunch(request, response) {
    const { params } = await this.provider.interactionDetails(request, response);
    const launch = this.launches.get(params.launch);
    if (!launch || (params.launch && params.aud !== `${this.origin}/fhir`)) {
      return this.provider.interactionFinished(request, response, { error: "access_denied" });
    }
    const accountId = launch.claims.sub;
    const grant = new this.provider.Grant({ accountId, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    const grantId = await grant.save();
    this.launchesByGrant.set(grantId, launch);
    return this.provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId } });
  }

  async isAuthorized(request) {
    const value = request.headers.authorization?.replace("Bearer ", "") ?? "";
    const token = (await this.provider.ClientCredentials.find(value)) ?? (await this.provider.AccessToken.find(value));
    const type = request.url.split(/[/?]/)[2];
    return token?.scope?.includes(`/${type}.`);
  }

  async serveResource(request, response, faults) {
    const body = await text(request);
    const fhirRequest = makeSimpleRequest(request.method, request.url.slice("/fhir".length), body && JSON.parse(body));
    fhirRequest.headers = faults.ignores_if_none_exist ? {} : request.headers;
    if (faults.rejected_methods?.includes(request.method)) return sendJson(response, 403, core.forbidden);
    const [outcome, resource] = await this.routeRequest(fhirRequest);
    if (request.method !== "GET" && faults.writes_until_lost_response-- === 0) return request.socket.destroy();
    const headers = resource?.id ? { Location: `${this.origin}/fhir/${core.getReferenceString(resource)}/_history/1` } : {};
    sendJson(response, core.getStatus(outcome), faults.omits_body && body ? undefined : (resource ?? outcome), headers);
  }

  async routeRequest(fhirRequest) {
    try {
      if (fhirRequest.body) core.validateResource(fhirRequest.body);
    } catch (error) {
      console.error(core.normalizeErrorString(error));
      return [core.badRequest(core.normalizeErrorString(error))];
    }
    return this.router.handleRequest(fhirRequest, this.repository);
  }
}

// Returns `token` with other claims, no signature, or a signature that does not match.
function alterToken(token, { claims, signature }) {
  const encode = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");
  const [header, payload] = token.split(".", 2).map((part) => JSON.parse(Buffer.from(part, "base64url")));
  const content = `${encode(signature === "none" ? { alg: "none" } : header)}.${encode({ ...payload, ...claims })}`;
  if (signature === "none") return `${content}.`;
  const signed = signature === "wrong" ? "other content" : content;
  return `${content}.${sign("sha256", Buffer.from(signed), privateKey).toString("base64url")}`;
}

// A page that links to each `window` parameter, and frames each `frame` parameter.
function sendChart(request, response) {
  const query = new URLSearchParams(request.url.slice("/chart".length));
  const links = query.getAll("window").map((url) => `<a href="${url}" target="_blank">Askless</a>`);
  const frames = query.getAll("frame").map((url) => `<iframe src="${url}" width="900" height="700"></iframe>`);
  response.writeHead(200, { "Content-Type": "text/html" });
  response.end(`<!doctype html><h1>Chart</h1>${[...links, ...frames].join("")}`);
}

function sendJson(response, status, document, headers = {}) {
  response.writeHead(status, { "Content-Type": "application/fhir+json", ...headers });
  response.end(JSON.stringify(document));
}

const ehrs = new Map();
for await (const line of createInterface({ input: process.stdin })) {
  const { id, command, ...parameters } = JSON.parse(line);
  if (!ehrs.has(id)) ehrs.set(id, new Ehr());
  const result = await ehrs.get(id)[command](parameters);
  writeSync(Number(process.argv[2]), `${JSON.stringify(result ?? null)}\n`);
}
process.exit();
