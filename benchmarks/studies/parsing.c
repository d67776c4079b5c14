// Usage: parsing JOBS
// Gives files to libxml2, and answers each line of its input with one. Each line of JOBS is a kind, a file
// and another file; those whose kind starts with ! may crash an old build, and run only in a child.

#include <dlfcn.h>
#include <libxml/HTMLparser.h>
#include <libxml/HTMLtree.h>
#include <libxml/catalog.h>
#include <libxml/debugXML.h>
#include <libxml/relaxng.h>
#include <libxml/schematron.h>
#include <libxml/xmlreader.h>
#include <libxml/xmlschemas.h>
#include <libxml/xmlwriter.h>
#include <libxml/xpath.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
  most_jobs = 2000,
  most_functions = 1000,
  options = XML_PARSE_RECOVER | XML_PARSE_NONET | XML_PARSE_NOENT
};

static struct job {
  char kind[16], file[256], other[256];
  _Atomic uint64_t seen[2];  // the answers that the threads have got
} jobs[most_jobs];
static int job_count;
static atomic_long parsed, third_answers;
static pthread_rwlock_t pause_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static __thread uint64_t digest;

static int absorb(void* unused, const char* bytes, int size) {
  (void)unused;
  for (int index = 0; index < size; ++index) digest = (digest ^ (unsigned char)bytes[index]) * 0x100000001B3;
  return size;
}

static void note(long number) { absorb(NULL, (const char*)&number, sizeof number); }
static void note_text(const void* text) { absorb(NULL, text, text != NULL ? (int)strlen(text) : 0); }
static xmlOutputBufferPtr sink(void) { return xmlOutputBufferCreateIO(absorb, NULL, NULL, NULL); }

static void on_error(void* unused, xmlErrorPtr error) {
  (void)unused;
  note(error->code);
  note_text(error->message);
}

static void on_message(void* unused, const char* format, ...) {
  (void)unused;
  note_text(format);
}

static void use_tree(xmlDocPtr document) {
  if (document == NULL) return;
  xmlDocPtr copy = xmlCopyDoc(document, 1);
  xmlXPathContextPtr context = xmlXPathNewContext(copy);
  for (const char* const* each = (const char* const[]){"count(//*[@*][2])", "string(//a|//title)", NULL};
       *each != NULL; ++each) {
    xmlXPathObjectPtr found = xmlXPathEval(BAD_CAST * each, context);
    xmlChar* text = xmlXPathCastToString(found);
    note_text(text);
    xmlFree(text);
    xmlXPathFreeObject(found);
  }
  xmlXPathFreeContext(context);
  xmlSaveFileTo(sink(), copy, NULL);
  xmlFreeDoc(copy);
  xmlFreeDoc(document);
}

static void rewrite(const char* file) {
  xmlTextReaderPtr reader = xmlReaderForFile(file, NULL, options | XML_PARSE_DTDVALID | XML_PARSE_XINCLUDE);
  xmlTextWriterPtr writer = xmlNewTextWriter(sink());
  xmlTextReaderPreservePattern(reader, BAD_CAST "//title", NULL);
  while (xmlTextReaderRead(reader) == 1) {
    note(xmlTextWriterStartElementNS(writer, BAD_CAST "p", xmlTextReaderConstLocalName(reader),
                                     BAD_CAST "urn:p"));
    note(xmlTextWriterWriteAttributeNS(writer, BAD_CAST "q", BAD_CAST "depth", BAD_CAST "urn:q",
                                       BAD_CAST "1"));
    note_text(xmlTextReaderConstValue(reader));
    xmlTextWriterEndElement(writer);
  }
  xmlFreeTextWriter(writer);
  xmlFreeTextReader(reader);
}

static char* next_command(char* prompt) {
  note_text(prompt);
  char line[4096];
  return fgets(line, sizeof line, stdin) != NULL ? (char*)xmlStrdup(BAD_CAST line) : NULL;
}

// These run in a child, which frees nothing.
static void run_risky(const char* kind, const struct job* job) {
  xmlDocPtr document = xmlReadFile(job->other, NULL, options);
  FILE* printed =
      fopencookie(NULL, "w", (cookie_io_functions_t){.write = (cookie_write_function_t*)(void*)absorb});
  if (strcmp(kind, "xsd") == 0) {
    xmlSchemaPtr schema = xmlSchemaParse(xmlSchemaNewParserCtxt(job->file));
    if (schema != NULL) note(xmlSchemaValidateDoc(xmlSchemaNewValidCtxt(schema), document));
  } else if (strcmp(kind, "rng") == 0) {
    xmlRelaxNGPtr schema = xmlRelaxNGParse(xmlRelaxNGNewParserCtxt(job->file));
    if (schema != NULL) note(xmlRelaxNGValidateDoc(xmlRelaxNGNewValidCtxt(schema), document));
  } else if (strcmp(kind, "sct") == 0) {
    xmlSchematronPtr schema = xmlSchematronParse(xmlSchematronNewParserCtxt(job->file));
    if (schema != NULL)
      note(xmlSchematronValidateDoc(xmlSchematronNewValidCtxt(schema, XML_SCHEMATRON_OUT_ERROR), document));
  } else if (strcmp(kind, "catalog") == 0) {
    xmlCatalogPtr catalog = xmlLoadACatalog(job->file);
    note_text(xmlACatalogResolveURI(catalog, BAD_CAST "/foo"));
    xmlACatalogDump(catalog, printed);
  } else if (freopen(job->file, "r", stdin) != NULL && freopen("/dev/null", "w", stdout) != NULL) {
    xmlShell(document, "document", next_command, printed);
  }
  (void)fflush(printed);
}

static uint64_t run(const struct job* job) {
  digest = 1;
  xmlSetStructuredErrorFunc(NULL, on_error);
  xmlSetGenericErrorFunc(NULL, on_message);
  if (job->kind[0] == '!') {
    run_risky(job->kind + 1, job);
  } else if (strcmp(job->kind, "html") == 0) {
    htmlParserCtxtPtr context = htmlNewParserCtxt();
    use_tree(htmlCtxtReadFile(context, job->file, NULL, HTML_PARSE_RECOVER | HTML_PARSE_NONET));
    htmlFreeParserCtxt(context);
  } else if (strcmp(job->kind, "reader") == 0) {
    rewrite(job->file);
  } else {
    xmlParserCtxtPtr context = xmlNewParserCtxt();
    use_tree(
        xmlCtxtReadFile(context, job->file, NULL,
                        options | (strcmp(job->kind, "sax1") == 0 ? XML_PARSE_SAX1 : XML_PARSE_DTDVALID)));
    xmlFreeParserCtxt(context);
  }
  return digest;
}

static void* keep_parsing(void* first) {
  for (struct job* job = first;; job = job + 1 != jobs + job_count ? job + 1 : jobs) {
    if (job->kind[0] == '!') continue;
    pthread_rwlock_rdlock(&pause_lock);
    const uint64_t answer = run(job);
    pthread_rwlock_unlock(&pause_lock);
    int place = 0;
    for (uint64_t known = 0;
         place < 2 && !atomic_compare_exchange_strong(&job->seen[place], &known, answer) && known != answer;
         known = 0)
      ++place;
    third_answers += place == 2;
    ++parsed;
  }
  return NULL;
}

// A child and its parent share this.
static struct {
  uint64_t answer;
  struct trap {
    unsigned char *place, first_byte, is_reached;
  } traps[most_functions];
  int trap_count;
}* shared;

static void on_trap(int signal, siginfo_t* info, void* context) {
  (void)signal, (void)info;
  greg_t* next = &((ucontext_t*)context)->uc_mcontext.gregs[REG_RIP];
  --*next;
  for (struct trap* each = shared->traps; each != shared->traps + shared->trap_count; ++each) {
    if ((greg_t)each->place == *next) *each->place = each->first_byte, each->is_reached = 1;
  }
}

// Of one job or, with null, all that are safe. It is the number of the signal if the child dies.
static uint64_t run_in_child(const struct job* job) {
  pthread_rwlock_wrlock(&pause_lock);
  const pid_t child = fork();
  if (child == 0) {
    alarm(job != NULL ? 2 : 60);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
    for (struct trap* each = shared->traps; each != shared->traps + shared->trap_count; ++each) {
      if (mprotect(each->place - (uintptr_t)each->place % 4096, 4096, PROT_READ | PROT_WRITE | PROT_EXEC) ==
          0)
        *each->place = 0xCC;
    }
    for (const struct job* each = jobs; each != jobs + job_count; ++each) {
      if (job != NULL ? each == job : each->kind[0] != '!') shared->answer = run(each);
    }
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  pthread_rwlock_unlock(&pause_lock);
  return WIFSIGNALED(status) ? (uint64_t)WTERMSIG(status) : shared->answer;
}

// Follows the jump at each of these addresses of the library, and says how many of the new functions run.
static void count_reached(char* addresses) {
  Dl_info library;
  dladdr(dlsym(RTLD_NEXT, "xmlReadFile"), &library);
  for (unsigned long offset = 0; (offset = strtoul(addresses, &addresses, 16)) != 0;) {
    unsigned char* entry = (unsigned char*)library.dli_fbase + offset;
    int32_t distance = 0;
    memcpy(&distance, entry + 1, sizeof distance);
    Dl_info target;
    if (entry[0] == 0xE9 && dladdr(entry + 5 + distance, &target) != 0 &&
        target.dli_fbase != library.dli_fbase)
      shared->traps[shared->trap_count++] = (struct trap){entry + 5 + distance, entry[5 + distance], 0};
  }
  run_in_child(NULL);
  for (const struct job* each = jobs; each != jobs + job_count; ++each) {
    if (each->kind[0] == '!') run_in_child(each);
  }
  int reached = 0;
  for (int index = 0; index < shared->trap_count; ++index) reached += shared->traps[index].is_reached;
  printf("%d of %d\n", reached, shared->trap_count);
  shared->trap_count = 0;
}

int main(int count, char** words) {
  FILE* list = count == 2 ? fopen(words[1], "r") : NULL;
  if (list == NULL) return 2;
  for (struct job* job = jobs;
       job_count < most_jobs && fscanf(list, "%15s %255s %255s", job->kind, job->file, job->other) == 3;
       ++job)
    ++job_count;
  shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  xmlInitParser();
  for (char line[16384]; fflush(stdout) == 0 && fgets(line, sizeof line, stdin) != NULL;) {
    if (strcmp(line, "pid\n") == 0) {
      printf("%d\n", getpid());
    } else if (strcmp(line, "threads\n") == 0) {
      pthread_t thread;
      printf("%d\n", pthread_create(&thread, NULL, keep_parsing, jobs) +
                         pthread_create(&thread, NULL, keep_parsing, jobs + job_count / 2));
    } else if (strcmp(line, "counts\n") == 0) {
      printf("%ld %ld\n", (long)parsed, (long)third_answers);
    } else if (strcmp(line, "answers\n") == 0) {
      for (const struct job* each = jobs; each != jobs + job_count; ++each)
        printf("%lx ", each->kind[0] == '!' ? run_in_child(each) : run(each));
      puts("");
    } else {
      count_reached(line);
    }
  }
  _exit(0);
}
