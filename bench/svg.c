/* Draws the sweeps' curves: a panel for each sweep and device, with both axes logarithmic. */
#include "bench.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    WIDTH = 860,
    HEIGHT = 430, /* of a panel */
    LEFT = 80,
    RIGHT = 730,
    TOP = 66,
    BOTTOM = 370,
    MOST_PANELS = 6
};

typedef struct curve {
    double x[MOST_SIZES], y[MOST_SIZES]; /* log2 of the bytes, and log10 of the figure */
    size_t count;
} curve;

typedef struct panel {
    setup setup;
    curve curves[OP_COUNT];
} panel;

typedef struct axis {
    double low, high;
} axis;

static panel panels[MOST_PANELS];
static int count;
static FILE *file;
static const char *path;

/* Curves differ in marker and dashes too, for readers who cannot tell the colors apart. */
static const struct {
    const char *color, *marker, *dashes;
} styles[OP_COUNT] = {{"#0072b2", "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0", "none"},
                      {"#d55e00", "m-4-4h8v8h-8z", "7 3"},
                      {"#009e73", "m0-5l5 9h-10z", "2 3"},
                      {"#cc79a7", "m0-6l6 6l-6 6l-6-6z", "none"},
                      {"#000000", "m-5-5l10 10m0-10l-10 10", "none"},
                      {"#e69f00", "m0 5l5-9h-10z", "none"},
                      {"#56b4e9", "m-6 0h12m-6-6v12", "none"},
                      {"#777777", "m6 0l-10 5v-10z", "none"}};

static bool cannot_write(void)
{
    say("cannot write %s: %s", path, strerror(errno));
    return false;
}

bool svg_begin(const char *name)
{
    path = name;
    file = fopen(path, "we");
    return file || cannot_write();
}

void svg_add(const setup *s, operation op, uint64_t bytes, double figure)
{
    if (!file || !(figure > 0))
        return;
    const setup *last = count ? &panels[count - 1].setup : NULL;
    if (!last || last->on != s->on || last->name != s->name)
        panels[count++].setup = *s;
    curve *c = &panels[count - 1].curves[op];
    c->x[c->count] = log2(bytes ? (double)bytes : 8);
    c->y[c->count++] = log10(figure);
}

static void widen(axis *a, double value)
{
    a->low = fmin(a->low, value);
    a->high = fmax(a->high, value);
}

static double across(axis x, double value)
{
    return LEFT + (value - x.low) / (x.high - x.low) * (RIGHT - LEFT);
}

static double down(axis y, double value)
{
    return BOTTOM - (value - y.low) / (y.high - y.low) * (BOTTOM - TOP);
}

static void label(double x, double y, const char *attributes, const char *text)
{
    fprintf(file, "<text x=\"%.1f\" y=\"%.1f\" %s>", x, y, attributes);
    for (; *text; text++)
        fprintf(file, strchr("<>&", *text) ? "&#%d;" : "%c", *text);
    fprintf(file, "</text>\n");
}

static void draw_grid(axis x, axis y)
{
    char text[32];
    int first = (int)ceil(x.low), step = (int)(x.high - x.low) / 11 + 1;
    for (int bits = first; bits <= x.high; bits += step) {
        fprintf(file, "<path d=\"M%.1f %dV%d\" stroke=\"#ddd\"/>\n", across(x, bits), TOP, BOTTOM);
        label(across(x, bits), BOTTOM + 18, "text-anchor=\"middle\"",
              size_to_text((uint64_t)1 << bits).text);
    }
    for (int power = (int)y.low; power <= (int)y.high; power++)
        for (int digit = 1; digit < (power < (int)y.high ? 10 : 2); digit++) {
            double at = down(y, power + log10(digit));
            fprintf(file, "<path d=\"M%d %.1fH%d\" stroke=\"%s\"/>\n", LEFT, at, RIGHT,
                    digit == 1 ? "#ccc" : "#f0f0f0");
            snprintf(text, sizeof text, "%.9g", digit * pow(10, power));
            if (digit == 1 || (y.high - y.low <= 3 && (digit == 2 || digit == 5)))
                label(LEFT - 8, at + 4, "text-anchor=\"end\"", text);
        }
    fprintf(file, "<path d=\"M%d %dV%dH%dV%dz\" fill=\"none\" stroke=\"#444\"/>\n", LEFT, TOP,
            BOTTOM, RIGHT, TOP);
}

/* With its line of the legend, at the height `legend`. */
static void draw_curve(const curve *c, int op, axis x, axis y, int legend)
{
    fprintf(file, "<g class=\"%s\" fill=\"none\" stroke=\"%s\" stroke-width=\"1.8\">\n",
            operation_names[op], styles[op].color);
    fprintf(file, "<polyline stroke-dasharray=\"%s\" points=\"", styles[op].dashes);
    for (size_t i = 0; i < c->count; i++)
        fprintf(file, "%s%.1f,%.1f", i ? " " : "", across(x, c->x[i]), down(y, c->y[i]));
    fprintf(file, "\"/>\n<path d=\"M%d %d%s", RIGHT + 34, legend, styles[op].marker);
    for (size_t i = 0; i < c->count; i++)
        fprintf(file, "M%.1f %.1f%s", across(x, c->x[i]), down(y, c->y[i]), styles[op].marker);
    fprintf(file, "\"/>\n");
    if (c->count > 1)
        fprintf(file, "<path d=\"M%d %dh36\" stroke-dasharray=\"%s\"/>\n", RIGHT + 16, legend,
                styles[op].dashes);
    fprintf(file, "</g>\n");
    label(RIGHT + 60, legend + 4, "", operation_names[op]);
}

static void draw_panel(const panel *p, int index)
{
    static const char *const units[] = {[MICROSECONDS] = "microseconds",
                                        [GIGABYTES] = "GB/s",
                                        [MILLIONS] = "million operations a second"};
    axis x = {INFINITY, -INFINITY}, y = x;
    char text[96];
    for (int op = 0; op < OP_COUNT; op++)
        for (size_t i = 0; i < p->curves[op].count; i++) {
            widen(&x, p->curves[op].x[i]);
            widen(&y, p->curves[op].y[i]);
        }
    x = (axis){x.low - 0.5, x.high + 0.5};
    y = (axis){floor(y.low), floor(y.high) + 1};
    fprintf(file, "<g class=\"panel\" transform=\"translate(0 %d)\">\n", index * HEIGHT);
    snprintf(text, sizeof text, "Weft: %s on the %s", p->setup.name,
             p->setup.on == cpu_device.name ? "CPU" : "GPU");
    label(LEFT, 30, "font-size=\"17\" font-weight=\"bold\"", text);
    label(LEFT, 52, "font-size=\"12\" fill=\"#555\"", describe(&p->setup).text);
    draw_grid(x, y);
    label((LEFT + RIGHT) / 2.0, BOTTOM + 42, "text-anchor=\"middle\"", "size of an operation");
    label(-(TOP + BOTTOM) / 2.0, 22, "text-anchor=\"middle\" transform=\"rotate(-90)\"",
          units[p->setup.shows]);
    for (int op = 0, legend = TOP - 12; op < OP_COUNT; op++)
        if (p->curves[op].count)
            draw_curve(&p->curves[op], op, x, y, legend += 22);
    fprintf(file, "</g>\n");
}

bool svg_end(void)
{
    if (!file)
        return true;
    int height = (count ? count : 1) * HEIGHT;
    fprintf(file,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
            "viewBox=\"0 0 %d %d\" font-family=\"sans-serif\" font-size=\"13\">\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n",
            WIDTH, height, WIDTH, height);
    for (int i = 0; i < count; i++)
        draw_panel(&panels[i], i);
    fprintf(file, "</svg>\n");
    bool written = !ferror(file);
    return (fclose(file) == 0 && written) || cannot_write();
}
