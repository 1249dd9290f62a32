/* The parts of the official client that Belay uses. The build makes a file of them, which only `cluster.ts` loads. */
export {
  ApisApi,
  AuthorizationV1Api,
  CoreV1Api,
  CustomObjectsApi,
  Exec,
  KubeConfig,
  Log,
  NetworkingV1Api,
  setHeaderOptions,
  Watch,
} from '@kubernetes/client-node';
