/* How a mesh tells a dead process from a broken link: by its canaries, and by whether its port
 * refuses a call. For mesh.c alone, under the mesh's lock. */
#ifndef WF_TEAM_INQUEST_H
#define WF_TEAM_INQUEST_H

#include "team/mesh.h"

/* Starts this process's canaries, and tells all of them. */
void wf_inquest_begin(wf_mesh *mesh);
/* Tries the suspects, and replaces a keeper that is lost. */
void wf_inquest_turn(wf_mesh *mesh);
void wf_inquest_hear_canaries(wf_mesh *mesh, const wf_mesh_party *peer, const wf_news *news);
void wf_inquest_hear_tripwire(wf_mesh *mesh, wf_tripwire *wire, uint32_t events);
/* Returns whether that is news. */
bool wf_inquest_note_dying(wf_mesh *mesh, uint32_t process);
/* Gives up the lock meanwhile. */
bool wf_inquest_is_refused(wf_mesh *mesh, const wf_address *address);

/* What it needs of mesh.c: to take in what a peer has said, and to end its wire. */
void wf_mesh_hear(wf_mesh *mesh, wf_mesh_party *peer);
void wf_mesh_lose(wf_mesh *mesh, wf_mesh_party *peer);

static inline const wf_address *wf_mesh_address(const wf_mesh *mesh, const wf_mesh_party *peer)
{
    return &wf_seat_of(mesh->home, peer->rank)->member.address;
}

#endif
