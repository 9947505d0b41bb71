/* Gives Python's object allocator huge pages, on Linux. A large input makes millions of objects that all
   stay alive, and faulting in their memory 4 KiB at a time is a tenth of the run. */

#include <Python.h>
#include <sys/mman.h>

#define HUGE_PAGE ((size_t)2 << 20)
#define SMALL_RUN ((size_t)6 << 20) /* below this, zeroing a huge page costs more than it saves */

static PyObjectArenaAllocator plain;
static size_t requested;
static char *spare; /* the part of the last huge page that is not yet handed out */
static size_t spare_size;

static char *map_huge_page(void) {
    char *wide = plain.alloc(plain.ctx, 2 * HUGE_PAGE);
    if (wide == NULL)
        return NULL;
    size_t lead = -(uintptr_t)wide % HUGE_PAGE;
    if (lead)
        munmap(wide, lead);
    munmap(wide + lead + HUGE_PAGE, HUGE_PAGE - lead);
    madvise(wide + lead, HUGE_PAGE, MADV_HUGEPAGE); /* if refused, they are ordinary pages */
    return wide + lead;
}

/* Python frees an arena with munmap, which takes any part of a mapping. */
static void *new_arena(void *context, size_t size) {
    requested += size;
    if (requested <= SMALL_RUN || HUGE_PAGE % size)
        return plain.alloc(context, size);
    if (spare_size < size) {
        spare = map_huge_page();
        spare_size = spare ? HUGE_PAGE : 0;
        if (spare == NULL)
            return NULL;
    }
    spare_size -= size;
    return spare + spare_size;
}

static PyObject *use_huge_pages(PyObject *module, PyObject *unused) {
    if (plain.alloc == NULL) {
        PyObject_GetArenaAllocator(&plain);
        PyObjectArenaAllocator ours = {plain.ctx, new_arena, plain.free};
        PyObject_SetArenaAllocator(&ours);
    }
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {{"use_huge_pages", use_huge_pages, METH_NOARGS, NULL}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_huge_pages", .m_methods = functions};

PyMODINIT_FUNC PyInit__huge_pages(void) {
    return PyModule_Create(&definition);
}
