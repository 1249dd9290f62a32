# All that Belay needs in a namespace. An administrator runs:
#   kubectl --namespace NAME apply --filename kubernetes.yaml
#   kubectl --namespace NAME create rolebinding belay --role belay --user USER
# Whoever has this role can enter every pod of the namespace, so give each user a namespace of their own.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: belay
rules:
  - apiGroups: ['']
    resources: [pods]
    verbs: [create, get, list, watch, delete]
  - apiGroups: ['']
    resources: [pods/exec]
    verbs: [get, create]
  # Only for services and added folders.
  - apiGroups: ['']
    resources: [pods/ephemeralcontainers]
    verbs: [patch]
  - apiGroups: ['']
    resources: [pods/log]
    verbs: [get]
  # Only where the policies below cut the pods off: another policy could let them out again.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
---
# Only where the policies below cut the pods off, and the network plugin has kinds of policy of its own. Belay names any that is
# missing here. An administrator runs:
#   kubectl create clusterrolebinding belay-USER --clusterrole belay-policy-reader --user USER
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay-policy-reader
rules:
  - apiGroups: [cilium.io, crd.projectcalico.org, projectcalico.org, crd.antrea.io, policy.networking.k8s.io]
    resources:
      - networkpolicies
      - globalnetworkpolicies
      - clusternetworkpolicies
      - ciliumnetworkpolicies
      - ciliumclusterwidenetworkpolicies
      - adminnetworkpolicies
      - baselineadminnetworkpolicies
    verbs: [list]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: belay-sandbox
spec:
  podSelector:
    matchLabels: { belay.part: sandbox }
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: { belay.part: listener }
      ports:
        - { protocol: TCP, port: 7001 }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: belay-listener
spec:
  podSelector:
    matchLabels: { belay.part: listener }
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - { protocol: TCP, port: 7001 }
        - { protocol: TCP, port: 7002 }
