using Unity.MLAgents;
using Unity.MLAgents.Actuators;
using Unity.MLAgents.Policies;
using Unity.MLAgents.Sensors;
using UnityEngine;

namespace MLAgentsTransfer
{
    /// <summary>Builds 3DBall, 3DBallHard and Visual3DBall from primitives.</summary>
    public static class BallScenes
    {
        const string k_Source = "3DBall", k_Hard = "3DBallHard", k_Visual = "Visual3DBall";
        const float k_Spacing = 40f;
        const float k_ViewDistance = 25f;  // so that no camera sees a neighbour

        public static bool TryBuild(string scene, bool teacherSensor)
        {
            if (scene != k_Source && scene != k_Hard && scene != k_Visual)
            {
                return false;
            }

            Application.runInBackground = true;
            var sun = new GameObject("Sun").AddComponent<Light>();
            sun.type = LightType.Directional;
            sun.transform.rotation = Quaternion.Euler(40f, -45f, 0f);
            MakeCamera("Spectator", new Vector3(0f, 7f, -12f));
            for (var index = 0; index < (scene == k_Visual ? 8 : 12); index++)
            {
                var centre = new Vector3(k_Spacing * (index % 4), 0f, k_Spacing * (index / 4));
                MakeAgent(scene, scene == k_Source || teacherSensor, centre);
            }
            return true;
        }

        static void MakeAgent(string scene, bool seesState, Vector3 centre)
        {
            var cube = GameObject.CreatePrimitive(PrimitiveType.Cube);
            cube.SetActive(false);  // an agent fixes its sensors as soon as it is enabled
            cube.transform.position = centre;
            cube.transform.localScale = new Vector3(5f, 5f, 5f);
            cube.GetComponent<Renderer>().material.color = new Color(0.13f, 0.59f, 0.95f);

            var behavior = cube.AddComponent<BehaviorParameters>();
            behavior.BehaviorName = scene;
            behavior.BrainParameters.ActionSpec = ActionSpec.MakeContinuous(2);
            behavior.BrainParameters.VectorObservationSize = seesState ? BallAgent.StateSize : 0;
            behavior.ObservableAttributeHandling =
                scene == k_Hard ? ObservableAttributeOptions.ExcludeInherited : ObservableAttributeOptions.Ignore;
            if (scene == k_Visual)
            {
                var sensor = cube.AddComponent<CameraSensorComponent>();
                sensor.Camera = MakeCamera("Eye", centre + new Vector3(0f, 7f, -8f));
                sensor.Width = sensor.Height = 84;
                sensor.ObservationStacks = 4;
            }

            var agent = cube.AddComponent<BallAgent>();
            agent.ball = GameObject.CreatePrimitive(PrimitiveType.Sphere).AddComponent<Rigidbody>();
            agent.ball.transform.position = centre + new Vector3(0f, 4f, 0f);
            agent.seesState = seesState;
            agent.MaxStep = 5000;
            cube.AddComponent<DecisionRequester>().DecisionPeriod = 5;
            cube.SetActive(true);
        }

        static Camera MakeCamera(string name, Vector3 position)
        {
            var camera = new GameObject(name).AddComponent<Camera>();
            camera.transform.position = position;
            camera.transform.rotation = Quaternion.Euler(30f, 0f, 0f);
            camera.clearFlags = CameraClearFlags.SolidColor;
            camera.backgroundColor = new Color(0f, 0f, 0f);
            camera.farClipPlane = k_ViewDistance;
            return camera;
        }
    }
}
