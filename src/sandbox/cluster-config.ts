import * as z from 'zod';

const name = z.string().min(1);
const quantity = z
  .union([z.string(), z.number()])
  .transform(String)
  .refine(
    (text) => /^(\d+\.?\d*|\.\d+)([KMGTPE]i|[mkMGTPE]|e\d+)?$/.test(text),
    'expected an amount such as 2, "500m" or "4Gi"',
  );
const RESOURCE = /^(cpu|memory|ephemeral-storage|hugepages-.+|.+\/.+)$/;
// To Kubernetes, 4096 is so many bytes and "4m" a part of one. Such a pod is accepted, and never starts.
const amounts = z
  .record(name, quantity)
  .refine(
    (all) => Object.keys(all).every((each) => RESOURCE.test(each)),
    'expected only "cpu", "memory", "ephemeral-storage" and resources such as "nvidia.com/gpu"',
  )
  .refine(({ memory = '1Gi' }) => /[MGT]i?$/.test(memory), {
    error: 'expected an amount such as "512Mi" or "4Gi"',
    path: ['memory'],
  });

const toleration = z.strictObject({
  key: name.optional(),
  operator: z.enum(['Equal', 'Exists']).optional(),
  value: z.string().optional(),
  effect: z.enum(['NoSchedule', 'PreferNoSchedule', 'NoExecute']).optional(),
  tolerationSeconds: z.int().optional(),
});

/** Where and how the Kubernetes backend runs its pods. Only the user may say so, never a project. */
export const clusterConfigSchema = z.strictObject({
  context: name.optional().describe("The kubeconfig's context; by default its current one."),
  namespace: z
    .string()
    .regex(/^[a-z0-9-]{1,63}$/, 'expected the name of a namespace')
    .optional()
    .describe("By default the context's."),
  requests: amounts.optional().describe('For each pod, over the default of `cpu` 250m and `memory` 512Mi.'),
  limits: amounts.optional().describe('For each pod, over the default of `cpu` 4 and `memory` 8Gi.'),
  nodeSelector: z.record(name, z.string()).optional().describe('Labels that a node must have.'),
  tolerations: z.array(toleration).optional().describe("As in a pod's spec."),
  imagePullSecrets: z.array(name).optional().describe('The names of secrets in the namespace.'),
  runtimeClassName: name.optional().describe('A RuntimeClass, such as that of gVisor.'),
  registry: z
    .string()
    .regex(/^[a-z0-9][a-z0-9.-]*(:\d+)?(\/[a-z0-9][a-z0-9._-]*)+$/, 'expected HOST/NAME, without a tag')
    .optional()
    .describe('The repository to which built images are pushed, such as registry.example/team/belay.'),
});

export type ClusterConfig = z.infer<typeof clusterConfigSchema>;
