/* X25519, of RFC 7748: two ranks agree on a key through a channel that others can read. */
#ifndef WF_BASE_CURVE_H
#define WF_BASE_CURVE_H

/* A private key, a public one, or what two ranks agree on. Little-endian. */
typedef struct wf_point {
    unsigned char bytes[32];
} wf_point;

/* With null for `theirs`, gives the public key. The time depends on neither. */
wf_point wf_curve(const wf_point *private_key, const wf_point *theirs);

#endif
